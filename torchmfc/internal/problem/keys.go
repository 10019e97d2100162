package problem

import "slices"

// Key describes one key of a problem file. The loader refuses what these do not list, and [Schema] gives them to editors.
type Key struct {
	Name    string
	Type    Type
	Help    string
	Choices []string // of a word
	Kind    Kind     // of the only problems that have it, or empty

	keys []Key // of a table, or of each of a set of tables
}

// Type says what a key may hold.
type Type int

// The types of key.
const (
	Numeric Type = iota // a number, a formula, or a list of those
	Text
	Flag

	texts      // a list of texts
	section    // a table with fixed keys
	sections   // tables with the user's names, each with fixed keys
	formulas   // a table of numeric values with the user's names
	namedTerms // a numeric value, or a table of them
)

var fileKeys = []Key{
	{Name: "format", Help: "the version of the file format: 1"},
	{Name: "kind", Type: Text, Choices: []string{string(KindControl), string(KindStopping)}, Help: "agents steer continuous states, or stop on a finite grid"},
	{Name: "name", Type: Text, Help: "names the run; the default is the file's name"},
	{Name: "description", Type: Text, Help: "one line about the problem"},
	{Name: "params", Type: formulas, Help: "constants: numbers, vectors, matrices, or formulas of other parameters"},
	{Name: "time", Type: section, keys: timeKeys, Help: "the horizon and its steps"},
	{Name: "common_noise", Type: formulas, Help: "randomness that a whole population shares"},
	{Name: "data", Type: sections, keys: dataKeys, Help: "values from files, each in a table [data.NAME]"},
	{Name: "let", Type: formulas, Help: "names for formulas, for use in others"},
	{Name: "cost", Type: section, keys: costKeys, Help: "what is minimised"},
	{Name: "report", Type: formulas, Help: "further series to record"},
	{Name: "train", Type: section, Help: "defaults for the flags of torchmfc train"},
	{Name: "noise", Type: formulas, Kind: KindControl, Help: "randomness that is drawn for each particle"},
	{Name: "state", Type: sections, keys: stateKeys, Kind: KindControl, Help: "the states, each in a table [state.NAME]"},
	{Name: "control", Type: sections, keys: controlKeys, Kind: KindControl, Help: "the controls, each in a table [control.NAME]"},
	{Name: "constraint", Type: section, keys: constraintKeys, Kind: KindControl, Help: "conditions that the policy must keep"},
	{Name: "policy", Type: section, keys: policyKeys, Kind: KindControl, Help: "what the policy sees"},
	{Name: "space", Type: formulas, Kind: KindStopping, Help: `integer coordinates, each as "low..high"`},
	{Name: "init", Type: section, keys: lawKeys, Kind: KindStopping, Help: "the law of the states at step 0"},
	{Name: "move", Type: section, keys: lawKeys, Kind: KindStopping, Help: "the law of the destination, whose coordinates are to.NAME"},
}

var timeKeys = []Key{
	{Name: "horizon", Kind: KindControl, Help: "the length of time, or inf"},
	{Name: "steps", Help: "the number of steps within a finite horizon"},
	{Name: "substeps", Kind: KindControl, Help: "Euler steps within each step, over which the controls are held"},
	{Name: "discount", Kind: KindControl, Help: "the rate at which costs are discounted"},
	{Name: "dt", Kind: KindControl, Help: "with horizon = inf, the length of a step"},
	{Name: "stretch", Kind: KindControl, Help: "with horizon = inf, the time that is simulated"},
}

var (
	dimKey     = Key{Name: "dim", Help: "the length of a vector; without it, a scalar"}
	commonKey  = Key{Name: "common", Type: Flag, Help: "one value for each population, and not for each particle"}
	scaleKey   = Key{Name: "scale", Help: "the typical size, in place of the one that a pilot rollout measures"}
	decimalKey = Key{Name: "decimal", Type: Text, Choices: []string{",", "."}, Help: "the decimal mark, where the file leaves it in doubt"}
)

var stateKeys = []Key{
	dimKey,
	{Name: "init", Help: "the value at time 0, which may use distributions"},
	{Name: "d", Help: "the increment, in which each term has a factor of dt or of a noise's increment"},
	{Name: "next", Help: "the next value, in place of d"},
	commonKey,
	{Name: "range", Help: "[low, high], or one such pair for each component"},
	{Name: "boundary", Type: Text, Choices: []string{"reflect", "clamp", "wrap"}, Help: "what happens at the ends of the range"},
	scaleKey,
}

var controlKeys = []Key{
	dimKey,
	{Name: "min", Help: "the lower bound of each component"},
	{Name: "max", Help: "the upper bound of each component"},
	{Name: "max_norm", Help: "a bound on the Euclidean norm"},
	scaleKey,
	commonKey,
	{Name: "constant", Type: Flag, Help: "one value for all populations and times"},
}

var costKeys = []Key{
	{Name: "running", Type: namedTerms, Help: "paid at each step: one formula, or a table of named terms"},
	{Name: "terminal", Type: namedTerms, Help: "paid after the last step: one formula, or a table of named terms"},
	{Name: "stop", Type: namedTerms, Help: "paid by an agent on stopping: one formula, or a table of named terms"},
}

var constraintKeys = []Key{
	{Name: "running", Type: namedTerms, Help: "holds at every step: one comparison, or a table of named ones"},
	{Name: "terminal", Type: namedTerms, Help: "holds at the horizon: one comparison, or a table of named ones"},
}

var policyKeys = []Key{
	{Name: "observe", Type: texts, Help: "the names or formulas that a particle's policy sees directly"},
	{Name: "embed", Type: texts, Help: "the names or formulas from which the summary of the population is built"},
}

var lawKeys = []Key{
	{Name: "weight", Help: "weights, which are normalised"},
	{Name: "prob", Help: "probabilities, which must sum to 1"},
}

var (
	rowsKeys    = []Key{{Name: "rows", Type: Text, Kind: KindControl, Help: "a CSV file of which each particle gets one row"}, decimalKey}
	pictureKeys = []Key{{Name: "picture", Type: Text, Kind: KindStopping, Help: "a grid drawn with # for 1 and . for 0, or a .txt file of one"}}
	dataKeys    = slices.Concat(rowsKeys[:1], pictureKeys, seriesKeys)
)

var seriesKeys = []Key{
	{Name: "series", Type: Text, Help: "a CSV file of values over time"},
	{Name: "time", Help: "the name or position of the column of times, or a list of two: the date and the time of day"},
	{Name: "column", Help: "the name of the column of values, or its position counted from 1"},
	{Name: "interp", Type: Text, Choices: []string{"step", "linear"}, Help: "hold each value until the next row, or join the rows with straight lines"},
	{Name: "per_step", Type: Text, Choices: []string{"mean", "start"}, Help: "a step sees the mean over the step, or the value as it begins"},
	{Name: "missing", Type: Text, Choices: []string{"hold", "linear"}, Help: "how to fill blank cells and gaps"},
	decimalKey,
	{Name: "unit", Type: Text, Choices: []string{"second", "minute", "hour", "day", "week", "year"}, Help: "what one unit of t is"},
	{Name: "start", Help: "the time in the file at which t is 0"},
	{Name: "scale", Help: "the file's units of time in one unit of t"},
	{Name: "date_format", Type: Text, Help: `the order of a date's parts in the codes of strftime, such as "%d/%m/%Y"`},
	{Name: "daylight_saving", Type: Flag, Help: "whether times without an offset skip and repeat an hour"},
}

func (k Key) isFor(kind Kind) bool { return k.Kind == "" || k.Kind == kind }

// keysFor returns the keys that a kind of problem has.
func keysFor(kind Kind, keys []Key) []Key {
	return slices.DeleteFunc(slices.Clone(keys), func(k Key) bool { return !k.isFor(kind) })
}

func keyNames(keys []Key) (names []string) {
	for _, k := range keys {
		names = append(names, k.Name)
	}
	return names
}
