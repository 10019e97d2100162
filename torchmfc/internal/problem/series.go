package problem

import (
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
)

// seriesReader brings a column of a CSV file to the steps of a problem.
type seriesReader struct {
	*loader
	keys   *entry // the [data.NAME] table
	table  *Table
	values *tableColumn
	linear bool

	clock   []*tableColumn // the time column, or a column of dates and one of times of day
	isDated bool
	times   []float64 // of each row, in the units of t
	spacing spacing

	horizon float64
	slack   float64 // times that differ by less are the same
}

// series returns a CSV column at the times of the steps.
func (l *loader) series(e *entry) formula.Value {
	clock := "t"
	if l.Kind == KindStopping {
		clock = "n"
	}
	grid := l.get(clock).Nodes[0].Values
	last, dt := len(grid)-1, grid[1]
	s := &seriesReader{
		loader: l, keys: e, table: l.table(e, "series"), horizon: grid[last], slack: 1e-3 * dt,
		linear: e.child("interp").word() == "linear",
	}
	perStep := e.child("per_step").word()
	average := perStep == "mean" || perStep == "" && !s.linear && !l.source.Format1
	s.findColumns()
	rounding := s.readTimes()
	if !s.table.format1 {
		undoRounding(s.times, rounding, dt)
		s.spacing = measureSpacing(s.times)
		s.slack = min(s.slack, 1e-3*s.spacing.usual)
	}
	s.checkReach(dt)
	c := s.readValues()
	v := l.alongTime(last, func(n int) float64 {
		if average && n < last {
			return c.mean(grid[n], grid[n+1])
		}
		return c.at(grid[n])
	})
	l.contents[e.name] = v.Nodes[0].Values
	return v
}

func (s *seriesReader) failAt(row int, format string, args ...any) {
	failOn(s.keys.child("series").at, s.table.errorAt(row, format, args...))
}

func (s *seriesReader) findColumns() {
	find := func(e *entry) (c *tableColumn) {
		var err error
		if _, isNumber := e.value.(float64); isNumber {
			c, err = s.table.numbered(s.whole(e, 1, math.MaxInt32))
		} else if c, err = s.table.named(e.text()); s.table.Header == nil {
			e.at.Failf("%s has no line of column names; give positions, counted from 1 and without quotes, as in time = 1 and column = 2", s.table.name)
		}
		failOn(e.at, err)
		return c
	}
	time := s.keys.child("time").required()
	parts, isList := time.value.([]*entry)
	if !isList {
		parts = []*entry{time}
	} else if len(parts) != 2 {
		time.at.Failf("expected one column, or a list of two: the date and the time of day")
	}
	for _, part := range parts {
		s.clock = append(s.clock, find(part))
	}
	s.values = find(s.keys.child("column").required())
}

// checkReach refuses a series that does not cover the horizon, or whose unit of time seems not to be the problem's.
func (s *seriesReader) checkReach(dt float64) {
	times, last := s.times, len(s.times)-1
	end := times[last] // of the interval for which the last row holds
	if s.spacing.even {
		end += s.spacing.widest
	} else if last > 0 {
		end += times[last] - times[last-1]
	}
	if first := s.timeCell(0); times[0] > s.slack && s.keys.child("start").present() {
		s.failAt(0, "the series starts at %s, which is after start", first)
	} else if times[0] > s.slack {
		s.failAt(0, "the series starts at time %s, and the problem at 0; %s", first, s.lateStartRemedy())
	}
	if reach := map[bool]float64{false: end, true: times[last]}[s.linear]; reach < s.horizon-s.slack {
		s.failAt(last, "the series reaches time %.6g, and the horizon is %v", reach, s.horizon)
	}
	if s.table.format1 || s.keys.child("scale").present() {
		return
	}
	remedy := "set scale to the file's units of time in one of t, such as scale = 60 for minutes against hours, or scale = 1 if they are the same"
	if s.isDated {
		remedy = "check unit, or make the one value a parameter"
	}
	if row := rowAt(times, s.slack); !s.linear && row < last && times[row+1] > s.horizon+s.slack {
		s.failAt(row, "only this row of %d is read, since the next is at time %.6g and the horizon is %v; %s", len(times), times[row+1], s.horizon, remedy)
	}
	// Quarter hours that are counted in minutes pass that test. They show by lasting exactly 60 horizons.
	for _, ratio := range []float64{60, 1440, 3600, 86400} {
		fits := func(length float64) bool { return math.Abs(length/ratio-s.horizon) < 1e-6*s.horizon }
		if !s.isDated && s.spacing.usual >= max(5, 2*dt) && (fits(end) || fits(times[last])) {
			s.failAt(last, "the series is exactly %v times as long as the horizon, so its unit of time may be another; %s", ratio, remedy)
		}
	}
}

func (s *seriesReader) lateStartRemedy() string {
	first, _ := s.clock[0].number(0)
	remedy := "to begin with this row, set start = " + strconv.FormatFloat(first, 'f', -1, 64)
	const day1970, day2100 = 25569, 73051 // as spreadsheets number them
	switch {
	case s.keys.child("scale").present():
	case first >= leastCompactDate:
		return `for dates and Unix times, say what one unit of t is, as in unit = "hour"; otherwise, ` + remedy
	case day1970 <= first && first <= day2100:
		return remedy + `, and if these are a spreadsheet's dates also scale to the days in one unit of t, such as scale = "1/24" for hours`
	}
	return remedy
}

// rowAt returns the last row that is not after t, or the first if all are.
func rowAt(times []float64, t float64) int {
	return max(sort.Search(len(times), func(i int) bool { return times[i] > t })-1, 0)
}

const missingRemedy = `set missing = "hold" to keep the last value, or missing = "linear" to interpolate`

// readValues reads the rows that the horizon needs, and fills in their blank cells and holes.
func (s *seriesReader) readValues() curve {
	missing, at := s.keys.child("missing").word(), s.keys.child("column").at
	first, last := rowAt(s.times, s.slack), rowAt(s.times, s.horizon-s.slack)
	if s.linear {
		first, last = rowAt(s.times, 0), min(last+1, len(s.times)-1)
	}
	// The row after the last is read too: it may stand at the horizon, or end a hole.
	from, to := first, min(last+1, len(s.times)-1)
	for missing != "" && from > 0 && isBlank(s.values.cell(from)) {
		from--
	}
	for missing != "" && to < len(s.times)-1 && isBlank(s.values.cell(to)) {
		to++
	}
	c := curve{linear: s.linear, slack: s.slack}
	for row := from; row <= to; row++ {
		value, err := s.values.number(row)
		if err != nil {
			blank := isBlank(s.values.cell(row))
			if blank && row <= last && missing == "" {
				at.Failf("%w; fill it in, or %s", err, missingRemedy)
			} else if !blank && (row <= last || missing != "" || s.times[row] <= s.horizon+s.slack) {
				failOn(at, err)
			}
			value = math.NaN()
		}
		c.times, c.values = append(c.times, s.times[row]), append(c.values, value)
		if row < to && s.spacing.isHole(s.times[row+1]-s.times[row]) {
			s.openHole(&c, row, missing)
		}
	}
	needed := s.horizon - s.slack
	if s.linear {
		needed = s.times[last]
	}
	if t := c.fill(missing); t <= needed {
		if row := rowAt(s.times, t); row == 0 {
			s.failAt(row, "%v has no value here or earlier to fill in from; set start to a later time", s.values)
		} else {
			s.failAt(row, `%v has no value after this row to interpolate to; set missing = "hold"`, s.values)
		}
	}
	return c
}

// openHole adds a blank point for each row that is missing after this one, within the horizon.
func (s *seriesReader) openHole(c *curve, row int, missing string) {
	from, to := s.times[row], s.times[row+1]
	count := math.Round((to - from) / s.spacing.usual)
	gap := (to - from) / count
	begins := from + gap
	if s.linear {
		begins = from
	}
	if begins >= s.horizon-s.slack || to <= s.slack {
		return
	}
	if missing == "" {
		hint := ""
		if !s.isDated && math.Abs(to-from-gap-1) < s.slack && atNight(from+gap) {
			hint = "; if the clocks went forward, set daylight_saving = true instead"
		}
		s.failAt(row+1, "the series is evenly spaced, but has a gap from %s to %s; add the missing rows, or %s%s", s.timeCell(row), s.timeCell(row+1), missingRemedy, hint)
	}
	least, most := max(1, math.Floor(-from/gap)), min(count-1, math.Ceil((s.horizon-from)/gap))
	const countable = 1 << 52 // beyond which k++ changes nothing
	if !(count < countable) || most-least+float64(len(c.times)) > maxRows {
		s.failAt(row+1, "with its gaps filled in, the series would have more than %d rows", maxRows)
	}
	for k := least; k <= most; k++ {
		c.times, c.values = append(c.times, from+k*gap), append(c.values, math.NaN())
	}
}

// curve is a function of time that holds each value until the next, or joins them with straight lines.
type curve struct {
	times, values []float64
	linear        bool
	slack         float64
}

// fill replaces each NaN as the key missing says. It ends the curve at the first that it cannot
// replace, and returns that time, or else infinity.
func (c *curve) fill(missing string) float64 {
	known := func(v float64) bool { return !math.IsNaN(v) }
	next := 0 // the first known value after i
	for i, v := range c.values {
		if known(v) {
			continue
		}
		if missing == "linear" && next <= i {
			next = i + slices.IndexFunc(c.values[i:], known)
		}
		switch {
		case i > 0 && missing == "hold":
			c.values[i] = c.values[i-1]
		case i > 0 && next > i:
			c.values[i] = c.between(i-1, next, c.times[i])
		default:
			t := c.times[i]
			c.times, c.values = c.times[:i], c.values[:i]
			return t
		}
	}
	return math.Inf(1)
}

func (c *curve) between(i, j int, t float64) float64 {
	share := min(max((t-c.times[i])/(c.times[j]-c.times[i]), 0), 1)
	return (1-share)*c.values[i] + share*c.values[j]
}

func (c *curve) at(t float64) float64 {
	if !c.linear {
		return c.values[rowAt(c.times, t+c.slack)]
	}
	i := min(max(sort.SearchFloat64s(c.times, t)-1, 0), len(c.times)-2)
	return c.between(i, i+1, t)
}

// mean returns the integral from a to b over b - a. Within one row it is exactly that row's value.
func (c *curve) mean(a, b float64) float64 {
	first, last := rowAt(c.times, a+c.slack), rowAt(c.times, b-c.slack)
	base, sum, from := c.values[first], 0.0, a
	for i := first; i <= last; i++ {
		to, value := b, c.values[i]
		if i < last {
			to = c.times[i+1]
		}
		if c.linear {
			value = c.at((from + to) / 2)
		}
		sum, from = sum+(value-base)*(to-from), to
	}
	return base + sum/(b-a)
}
