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

// Settings decide what a run computes. A zero field takes its value from the problem's [train]
// section, and failing that from the preset. The JSON names are those of the command's flags.
type Settings struct {
	Preset      string `json:"preset,omitempty"`      // "tuned", the default, or "paper"
	Particles   int    `json:"particles,omitempty"`   // in one population; control only
	Populations int    `json:"populations,omitempty"` // in one iteration
	// Iterations is the whole run's, or each step's in dynamic programming. With a tuned control
	// problem, zero means until validation stops improving.
	Iterations   int     `json:"iterations,omitempty"`
	LearningRate float64 `json:"learning-rate,omitempty"`
	Seed         *int64  `json:"seed,omitempty"` // nil is the problem's seed, or 0

	// The policy's hidden layers.
	Width      int    `json:"width,omitempty"`
	Depth      int    `json:"depth,omitempty"`
	Activation string `json:"activation,omitempty"` // "silu", "sigmoid", "tanh" or "relu"

	// Embedding is how a control policy sees its population: "none", "moments", "empirical",
	// "symmetric", "histogram" or "histogram-cnn".
	Embedding string    `json:"embedding,omitempty"`
	Moments   int       `json:"moments,omitempty"`  // the highest order
	Truncate  float64   `json:"truncate,omitempty"` // values larger than this in size count as 0 in the moments
	Bins      int       `json:"bins,omitempty"`     // on each axis of a histogram
	CNNBins   int       `json:"cnn-bins,omitempty"` // likewise for "histogram-cnn"
	Box       []float64 `json:"box,omitempty"`      // a histogram's low and high ends, once or for each axis
	Overflow  *bool     `json:"overflow,omitempty"` // whether one more bin counts the particles outside the box

	// For stopping problems.
	Algorithm string `json:"algorithm,omitempty"` // "direct" or "dynamic"
	Policy    string `json:"policy,omitempty"`    // "asynchronous" or "synchronous"
}

// Hardware says where to compute. The zero value takes a GPU if one is usable, with the fastest engine.
type Hardware struct {
	Device  string `json:"device,omitempty"`  // "auto", "cpu", "cuda" or "cuda:I"
	Engine  string `json:"engine,omitempty"`  // "auto", "plain", "native" or "fused"
	Threads int    `json:"threads,omitempty"` // on the CPU; zero is GOMAXPROCS, within a container's quota
}

// request is everything that a [train] section may hold.
type request struct {
	Settings
	Hardware
	ValidateEvery   int      `json:"validate-every,omitempty"`
	CheckpointEvery int      `json:"checkpoint-every,omitempty"`
	MaxTime         duration `json:"max-time,omitempty"`
	NoReport        bool     `json:"no-report,omitempty"`
	TensorBoard     bool     `json:"tensorboard,omitempty"`
}

// duration is written as for the --max-time flag.
type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *duration) UnmarshalText(text []byte) (err error) {
	*(*time.Duration)(d), err = time.ParseDuration(string(text))
	return err
}

// trainKeys returns the JSON names of a request's fields.
func trainKeys() (keys []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[request]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			keys = append(keys, name)
		}
	}
	return keys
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
	r.Preset = preset
	if p.Kind() == Control {
		given.warnOfUnused(ctx, r.Embedding)
	}
	return r, err
}

// warnOfUnused warns of settings that belong to another embedding. They are no error, so that a
// sweep over embeddings can share them.
func (s Settings) warnOfUnused(ctx context.Context, embedding string) {
	if embedding != control.Histogram && embedding != control.HistogramCNN && (s.Bins != 0 || s.CNNBins != 0 || s.Box != nil || s.Overflow != nil) {
		zerolog.Ctx(ctx).Warn().Msg("--bins, --cnn-bins, --box and --overflow have no effect without --embedding histogram or histogram-cnn")
	}
	if embedding != "" && embedding != control.Moments && (s.Moments != 0 || s.Truncate != 0) {
		zerolog.Ctx(ctx).Warn().Msg("--moments and --truncate have no effect without --embedding moments")
	}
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
	return cmp.Or(r.engine().Check(), r.method().Check())
}

func (r request) engine() engine.Options { return engine.Options(r.Hardware) }

func (s Settings) method() settings.Settings {
	return settings.Settings{
		Preset: s.Preset, Particles: s.Particles, Populations: s.Populations, Iterations: s.Iterations,
		LearningRate: s.LearningRate, Seed: *cmp.Or(s.Seed, new(int64)), Width: s.Width, Depth: s.Depth, Activation: s.Activation,
		Embedding: s.Embedding, Moments: s.Moments, Truncate: s.Truncate, Bins: s.Bins, CNNBins: s.CNNBins,
		Box: slices.Clone(s.Box), Overflow: s.Overflow != nil && *s.Overflow, Algorithm: s.Algorithm, Policy: s.Policy,
	}
}

func publicSettings(s settings.Settings) (public Settings) {
	_ = convert(s, &public) // these settings were stored as JSON, under the same names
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
