package libtorch

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"html"
	"io"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path"
	"regexp"
	"runtime"
	"strings"
)

// wheelIndexes holds PyTorch's own package index for each build.
var wheelIndexes = map[Build]string{
	CPU:       "https://download.pytorch.org/whl/cpu",
	CUDA:      "https://download.pytorch.org/whl/cu128",
	nvrtcOnly: "https://download.pytorch.org/whl/cu128",
}

var (
	link = regexp.MustCompile(`href="([^"]+)"`)
	// The CUDA wheel pins NVIDIA's libraries, and Triton, which has the headers that they lack.
	requirement = regexp.MustCompile(`(?m)^Requires-Dist: (nvidia-[\w-]+|triton) *\(?==([\w.]+)`)
	wanted      = regexp.MustCompile(`^(torch|nvidia/[^/]+)/(lib|include)/|^triton/backends/nvidia/include/`)
)

// wheelInstall is one installation from a package index (PEP 503). It needs no Python.
type wheelInstall struct {
	index, folder string
	downloads     string // a folder that outlasts an interrupted installation
	log           io.Writer
}

// fromWheels unpacks the libraries and headers of PyTorch's wheel, and of the CUDA wheels that it requires.
func fromWheels(ctx context.Context, index string, build Build, folder string, log io.Writer) error {
	w := wheelInstall{index, folder, folder + ".downloads", log}
	err := cmp.Or(os.MkdirAll(folder, 0o755), os.MkdirAll(w.downloads, 0o755))
	if err == nil {
		err = w.install(ctx, build)
	}
	if err == nil || !errors.Is(err, errNetwork) && ctx.Err() == nil {
		_ = os.RemoveAll(w.downloads)
	}
	return err
}

// buildLabels holds the local versions that PyTorch gives to each build's wheel, best first.
// A wheel without one may be either build.
var buildLabels = map[Build][]string{CPU: {`\+cpu`, ""}, CUDA: {`\+cu128`, `\+cu\d+`, ""}}

func (w wheelInstall) install(ctx context.Context, build Build) error {
	if build == nvrtcOnly {
		_, err := w.installWheel(ctx, "nvidia-cuda-nvrtc-cu12", "12.8.93", anyLabel)
		return err
	}
	metadata, err := w.installWheel(ctx, "torch", Version, buildLabels[build]...)
	switch root := path.Join(w.folder, "torch"); {
	case err != nil:
		return err
	case !isLibtorch(root):
		return errors.New("the wheel holds no libtorch")
	case build == CUDA && !hasCUDA(root):
		return fmt.Errorf("the index's torch has no CUDA; set TORCHMFC_WHEEL_INDEX to a mirror of %s", wheelIndexes[CUDA])
	case build == CPU && hasCUDA(root):
		return fmt.Errorf("the index's torch is the CUDA build; set TORCHMFC_WHEEL_INDEX to a mirror of %s, "+
			"or run `torchmfc setup --device cuda`, whose build also runs without a GPU", wheelIndexes[CPU])
	}
	for _, match := range requirement.FindAllStringSubmatch(metadata, -1) {
		if _, err := w.installWheel(ctx, match[1], match[2], anyLabel); err != nil {
			return err
		}
	}
	return nil
}

const anyLabel = `(\+[\w.]+)?`

// installWheel returns the text of the wheel's METADATA.
func (w wheelInstall) installWheel(ctx context.Context, name, version string, labels ...string) (string, error) {
	address, err := w.findWheel(ctx, name, version, labels)
	if err != nil {
		return "", err
	}
	name = path.Base(address.Path)
	fmt.Fprintf(w.log, "downloading %s\n", name)
	file, err := os.OpenFile(path.Join(w.downloads, name), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	if err := fetchWheel(ctx, &transfer{address: address, file: file, log: w.log}); err != nil {
		return "", err
	}
	wheel, err := zip.OpenReader(file.Name())
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	defer func() { _ = wheel.Close() }()
	return unpack(&wheel.Reader, w.folder)
}

// fetchWheel completes a wheel. It builds on what an earlier process left only if a checksum can vouch for the result.
func fetchWheel(ctx context.Context, t *transfer) error {
	want, given := strings.CutPrefix(t.address.Fragment, "sha256=")
	matches := func() bool {
		hash := sha256.New()
		_, err := io.Copy(hash, io.NewSectionReader(t.file, 0, math.MaxInt64))
		return err == nil && strings.EqualFold(want, hex.EncodeToString(hash.Sum(nil)))
	}
	if info, err := t.file.Stat(); given && err == nil && info.Size() > 0 {
		if matches() {
			return nil
		}
		if err := t.run(ctx); err != nil || matches() {
			return err
		}
	}
	if err := t.restart(); err != nil {
		return err
	}
	if err := t.run(ctx); err != nil || !given || matches() {
		return err
	}
	return fmt.Errorf("%s does not match its checksum", path.Base(t.address.Path))
}

// findWheel returns the address of a wheel for this machine, with the first of the labels that
// the index has. Any version of Python will do.
func (w wheelInstall) findWheel(ctx context.Context, name, version string, labels []string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimSuffix(w.index, "/") + "/" + name + "/")
	if err != nil {
		return nil, err
	}
	file, err := os.Create(path.Join(w.downloads, "index.html"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	t := &transfer{address: address, file: file, log: w.log}
	if err := t.run(ctx); err != nil {
		return nil, err
	}
	page, err := os.ReadFile(file.Name())
	if err != nil {
		return nil, err
	}
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	links := link.FindAllStringSubmatch(string(page), -1)
	for i, label := range append(labels, anyLabel) {
		fits := regexp.MustCompile(`^[^-]+-` + regexp.QuoteMeta(version) + label + `-.*linux.*_` + machine + `\.whl$`)
		for _, match := range links {
			wheel, err := t.final.Parse(html.UnescapeString(match[1]))
			switch {
			case err != nil || !fits.MatchString(path.Base(wheel.Path)):
			case i < len(labels):
				return wheel, nil
			default:
				return nil, fmt.Errorf("%s lists only other builds than the one asked for, such as %s", address.Redacted(), path.Base(wheel.Path))
			}
		}
	}
	return nil, fmt.Errorf("%s lists no %s %s for Linux on %s", address.Redacted(), name, version, runtime.GOARCH)
}

// unpack writes the wanted files of a wheel, none of them outside folder, and returns its METADATA.
func unpack(wheel *zip.Reader, folder string) (metadata string, err error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return "", err
	}
	defer func() { _ = root.Close() }()
	for _, entry := range wheel.File {
		if isMetadata, _ := path.Match("*.dist-info/METADATA", entry.Name); isMetadata {
			var text []byte
			text, err = fs.ReadFile(wheel, entry.Name)
			metadata = string(text)
		} else if wanted.MatchString(entry.Name) && !entry.FileInfo().IsDir() {
			err = extract(entry, root)
		}
		if err != nil {
			return "", fmt.Errorf("unpack %s: %w", entry.Name, err)
		}
	}
	return metadata, nil
}

func extract(entry *zip.File, root *os.Root) error {
	if err := root.MkdirAll(path.Dir(entry.Name), 0o755); err != nil {
		return err
	}
	from, err := entry.Open()
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	to, err := root.Create(entry.Name)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
