// Package docker checks the Kubernetes manifests. It is a module of its own, so that torchmfc does not
// depend on Kubernetes.
package docker

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// decode refuses unknown and repeated fields.
func decode(text []byte) (objects []runtime.Object, err error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(batch.AddToScheme, core.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range bytes.SplitSeq(text, []byte("\n---\n")) {
		object, _, err := decoder.Decode(document, nil, nil)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func manifest(name string) []runtime.Object {
	return must(decode(must(os.ReadFile(filepath.Join("kubernetes", name)))))
}

func TestManifestsDecodeStrictly(t *testing.T) {
	for _, file := range must(os.ReadDir("kubernetes")) {
		text := must(os.ReadFile(filepath.Join("kubernetes", file.Name())))
		if _, err := decode(text); err != nil {
			t.Errorf("%s: %v", file.Name(), err)
		}
		if _, err := decode(bytes.Replace(text, []byte("resources:"), []byte("resource:"), 1)); err == nil {
			t.Errorf("%s: a misspelt field was accepted", file.Name())
		}
	}
}

func action(job *batch.Job, exitCode int32) batch.PodFailurePolicyAction {
	for _, rule := range job.Spec.PodFailurePolicy.Rules {
		if codes := rule.OnExitCodes; codes != nil && *codes.ContainerName == job.Spec.Template.Spec.Containers[0].Name &&
			slices.Contains(codes.Values, exitCode) == (codes.Operator == batch.PodFailurePolicyOnExitCodesOpIn) {
			return rule.Action
		}
	}
	return batch.PodFailurePolicyActionCount
}

func TestFailurePolicyMatchesTheExitCodes(t *testing.T) {
	for job, fatal := range map[*batch.Job]batch.PodFailurePolicyAction{
		manifest("train.yaml")[0].(*batch.Job): batch.PodFailurePolicyActionFailJob,
		manifest("sweep.yaml")[1].(*batch.Job): batch.PodFailurePolicyActionFailIndex,
	} {
		for want, codes := range map[batch.PodFailurePolicyAction][]int32{
			fatal:                              {2, 3},
			batch.PodFailurePolicyActionCount:  {1, 4, 5, 128 + 9},
			batch.PodFailurePolicyActionIgnore: {75, 128 + 1, 128 + 2, 128 + 10, 128 + 15},
		} {
			for _, code := range codes {
				if got := action(job, code); got != want {
					t.Errorf("%s: exit code %d leads to %s, want %s", job.Name, code, got, want)
				}
			}
		}
	}
}

func TestTheCommandTakesTheJobsArguments(t *testing.T) {
	torchmfc := func(args ...string) string {
		command := exec.Command("go", append([]string{"run", "./cmd/torchmfc"}, args...)...)
		command.Dir, command.Stderr = "..", os.Stderr
		return string(must(command.Output()))
	}
	arguments := func(job runtime.Object) []string { return job.(*batch.Job).Spec.Template.Spec.Containers[0].Args }
	if help := torchmfc(append(arguments(manifest("train.yaml")[0]), "--help")...); !strings.Contains(help, "torchmfc train") {
		t.Errorf("train's help is %q", help)
	}

	sweep := manifest("sweep.yaml")
	args := arguments(sweep[1])
	text := sweep[0].(*core.ConfigMap).Data[filepath.Base(args[1])]
	args[1] = filepath.Join(t.TempDir(), "sweep.toml")
	if err := os.WriteFile(args[1], []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	points := strings.Count(torchmfc(append(args, "--list", "--json=false")...), "\n")
	if completions := *sweep[1].(*batch.Job).Spec.Completions; points != int(completions) {
		t.Errorf("the sweep has %d points and the job %d completions", points, completions)
	}
}

func TestJobsKeepToTheirCPUsAndCacheOnTheVolume(t *testing.T) {
	const cache = "/runs/.cache/torchmfc"
	for _, job := range []runtime.Object{manifest("train.yaml")[0], manifest("sweep.yaml")[1]} {
		c := job.(*batch.Job).Spec.Template.Spec.Containers[0]
		if i := slices.Index(c.Args, "--threads"); i < 0 || c.Args[i+1] != c.Resources.Requests.Cpu().String() {
			t.Errorf("%v does not set the threads to the %v CPUs requested", c.Args, c.Resources.Requests.Cpu())
		}
		holdsCache := func(m core.VolumeMount) bool { return !m.ReadOnly && strings.HasPrefix(cache, m.MountPath+"/") }
		if !slices.Contains(c.Env, core.EnvVar{Name: "TORCHMFC_CACHE", Value: cache}) || !slices.ContainsFunc(c.VolumeMounts, holdsCache) {
			t.Errorf("%s has no cache on a writable volume", c.Args[0])
		}
	}
	if !bytes.Contains(must(os.ReadFile("../Dockerfile.cuda")), []byte("\nENV TORCHMFC_CACHE="+cache+"\n")) {
		t.Error("the CUDA image has another cache than the jobs")
	}
}

func TestAnImageHasAVersionWithoutARepository(t *testing.T) {
	flags := strings.TrimSpace(string(must(exec.Command("../scripts/image-ldflags.sh").Output())))
	command := exec.Command("go", "run", "-buildvcs=false", "-ldflags="+flags, "./cmd/torchmfc", "--version")
	command.Dir, command.Stderr = "..", os.Stderr
	if version := must(command.Output()); !regexp.MustCompile(`source-[0-9a-f]{12}\n`).Match(version) {
		t.Errorf("the version is %q", version)
	}
}
