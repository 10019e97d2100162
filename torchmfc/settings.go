package torchmfc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// Settings decide what a run computes. There is one field for each flag under "Settings" in docs/cli.md, such as
// LearningRate for --learning-rate. A zero field takes its value from the problem's [train] section, and
// failing that from the preset. Seed and Overflow are pointers, so that their zero values can be asked for.
type Settings = settings.Settings

// Hardware says where to compute. The zero value takes a GPU if one is usable, with the fastest engine.
type Hardware struct {
	Device  string `json:"device,omitempty" help:"auto, cpu, cuda or cuda:I"`
	Engine  string `json:"engine,omitempty" choices:"auto plain native fused" help:"what runs the simulation"`
	Threads int    `json:"threads,omitempty" help:"CPU threads"` // zero is GOMAXPROCS, within a container's quota
}

// request is everything that a [train] section may hold.
type request struct {
	Settings
	Hardware
	ValidateEvery   int      `json:"validate-every,omitempty" help:"record a validation every so many iterations too"`
	CheckpointEvery int      `json:"checkpoint-every,omitempty" help:"iterations between checkpoints"`
	MaxTime         duration `json:"max-time,omitempty" help:"save and exit after this long, such as 90s or 3h50m"`
	NoReport        bool     `json:"no-report,omitempty" help:"do not write report.html"`
	TensorBoard     bool     `json:"tensorboard,omitempty" help:"write TensorBoard logs too"`
}

// duration is written as for the --max-time flag.
type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *duration) UnmarshalText(text []byte) (err error) {
	*(*time.Duration)(d), err = time.ParseDuration(string(text))
	return err
}

// complete fills the zero fields of a request from the problem's [train] section, and checks the result.
func (p *Problem) complete(ctx context.Context, given request) (r request, err error) {
	if err := given.check(); err != nil {
		return r, err
	}
	fromFile, _ := p.problem.TrainDefaults("")["preset"].(string)
	preset := cmp.Or(given.Preset, fromFile, settings.Tuned)
	defaults := p.problem.TrainDefaults(preset)
	for _, key := range slices.Sorted(maps.Keys(defaults)) {
		if err := convert(map[string]any{key: defaults[key]}, &r); err != nil {
			return r, p.problem.TrainErrorf(preset, key, "%s cannot be %v%s", key, defaults[key], expected(err))
		}
		if err := r.check(); err != nil {
			return r, p.problem.TrainErrorf(preset, key, "%s", strings.TrimPrefix(err.Error(), "--"))
		}
	}
	err = convert(given, &r)
	r.Preset, r.Seed, r.Scales = preset, cmp.Or(r.Seed, new(int64)), nil
	if !r.Game() {
		r.Solution, r.Start = "", ""
	}
	if given.Start != "" && (!r.Game() || r.From != "") {
		return r, fault.Input.Errorf("--start chooses among the equilibria of a game; it needs --solution equilibrium, and no --from")
	}
	if r.Overflow != nil && !*r.Overflow {
		r.Overflow = nil
	}
	// A setting of another embedding is no error, so that a sweep over embeddings can share it.
	for _, f := range settings.Schema {
		implied := r.Embedding == "" && slices.Contains(f.Embeddings, control.Moments)
		if p.Kind() == Control && f.Embeddings != nil && !f.Of(&given.Settings).IsZero() && !slices.Contains(f.Embeddings, r.Embedding) && !implied {
			zerolog.Ctx(ctx).Warn().Msgf("--%s has no effect without --embedding %s", f.Name, strings.Join(f.Embeddings, " or "))
		}
	}
	return r, err
}

// expected says what kind of value a failed conversion wanted.
func expected(err error) string {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok || mismatch.Field == "max-time" {
		return `; it must be a time such as "90s" or "3h50m"`
	}
	return "; it must be " + cmp.Or(map[reflect.Kind]string{
		reflect.String: "a word", reflect.Bool: "true or false", reflect.Float64: "a number", reflect.Slice: "a list of numbers",
	}[mismatch.Type.Kind()], "a whole number")
}

// check bounds each field by itself.
func (r request) check() error {
	if r.ValidateEvery < 0 || r.CheckpointEvery < 0 || r.MaxTime < 0 {
		return fault.Input.Errorf("--validate-every, --checkpoint-every and --max-time cannot be negative")
	}
	return cmp.Or(r.engine().Check(), r.Check(""))
}

func (r request) engine() engine.Options { return engine.Options(r.Hardware) }

// publicSettings returns a copy that shares no memory, without the pilot's measurements.
func publicSettings(s Settings) (public Settings) {
	s.Scales = nil
	_ = convert(s, &public) // these settings were stored as JSON
	return public
}

// convert copies the fields that are set in one value to those with the same JSON names in another.
func convert(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}
