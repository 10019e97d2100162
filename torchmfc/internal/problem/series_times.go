package problem

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	secondsPerHour = 3600
	secondsPerDay  = 24 * secondsPerHour
	// leastCompactDate is the least number that, given a unit, is taken for a date such as 20310506 or for a Unix time.
	leastCompactDate = 1e7
)

var secondsPerUnit = map[string]float64{"second": 1, "minute": 60, "hour": secondsPerHour, "day": secondsPerDay, "week": 7 * secondsPerDay}

func (s *seriesReader) unit() string {
	return s.keys.child("unit").word()
}

func (s *seriesReader) scale() float64 {
	if e := s.keys.child("scale"); e.present() {
		return s.positive(e)
	}
	return 1
}

func (s *seriesReader) timeCell(row int) string {
	if len(s.clock) == 2 {
		return s.clock[0].cell(row) + " " + startOf(s.clock[1].cell(row))
	}
	return s.clock[0].cell(row)
}

// readTimes puts the rows in the order of time, and sets each one's value of t. If the times may have
// been rounded, it returns the worth of their last digit.
func (s *seriesReader) readTimes() (digit float64) {
	// Notes and dashes below the data are no rows.
	for last := len(s.table.rows) - 1; last > 0 && !dated.MatchString(s.timeCell(last)) && isBlank(s.values.cell(last)); last-- {
		if _, err := s.clock[0].number(last); err == nil {
			break
		}
		s.table.rows = s.table.rows[:last]
	}
	first := s.timeCell(0)
	number, isNumber := parsePlain(first)
	s.isDated = s.keys.child("date_format").present() || len(s.clock) == 2 ||
		!isNumber && !isBlank(first) && groupedMarks(first) == marks{} ||
		isNumber && number >= leastCompactDate && s.unit() != "" && !s.keys.child("scale").present()
	if s.isDated {
		s.readDates()
		return 0
	}
	return s.readNumbers()
}

// newestFirst reverses the rows and their stamps if most of their times fall.
func newestFirst[T any](t *Table, stamps []T, value func(T) float64) {
	falls := 0
	for i := 1; i < len(stamps); i++ {
		if value(stamps[i]) < value(stamps[i-1]) {
			falls++
		}
	}
	if 2*falls > len(stamps) {
		slices.Reverse(stamps)
		slices.Reverse(t.rows)
	}
}

func (s *seriesReader) readNumbers() (digit float64) {
	written, err := s.clock[0].numbers()
	failOn(s.keys.child("time").at, err)
	newestFirst(s.table, written, func(t float64) float64 { return t })
	scale, start, saving := s.scale(), 0.0, s.keys.child("daylight_saving")
	hours := s.unit() == "hour" && scale == 1
	if e := s.keys.child("start"); e.present() {
		start = scalar(e.at, s.constant(e)).Value
	} else if last := written[len(written)-1]; hours && written[0] == 1 && (math.Mod(last, 24) == 0 || last == 23 && s.horizon == 23 || last == 25) {
		start = 1 // Markets number the hours of a day from 1.
	}
	s.times = written
	if saving.flag() || hours && !saving.present() {
		// Without a date, a skipped hour cannot be told from a missing row.
		s.times = undoClockChanges(written, 1, func(hour float64, forward bool) bool { return atNight(hour) && (!forward || saving.flag()) })
		start = elapsedAt(start, written, s.times)
	}
	s.checkOrder(func(row int) string {
		if back := s.times[row-1] - s.times[row]; back < 1 && atNight(s.times[row]) {
			return `if the clocks went back, set unit = "hour"; otherwise `
		}
		return ""
	})
	decimals := 0
	for i, t := range s.times {
		s.times[i] = (t - start) / scale
		cell := s.clock[0].cell(i)
		if mark := strings.LastIndexAny(cell, ".,"); mark >= 0 && t != math.Floor(t) {
			decimals = max(decimals, len(cell)-mark-1)
		}
	}
	if decimals < 2 {
		return 0
	}
	return math.Pow10(-decimals) / scale
}

func (s *seriesReader) checkOrder(hint func(row int) string) {
	for row := 1; row < len(s.times); row++ {
		if s.times[row] <= s.times[row-1] {
			s.failAt(row, "the time %s does not come after %s; %ssort the rows, and give each time once", s.timeCell(row), s.timeCell(row-1), hint(row))
		}
	}
}

func (s *seriesReader) readDates() {
	format := s.dateFormat()
	stamps := s.parseDates(format)
	unit := s.unit()
	if unit == "" {
		s.keys.child("time").at.Failf(`%w`, s.table.errorAt(0, `%v holds dates or times, such as %q; say what one unit of t is, as in unit = "hour" or unit = "day"`, s.clock[0], s.timeCell(0)))
	}
	if e := s.keys.child("scale"); e.present() {
		e.key.Failf("scale is for times that are numbers; for dates, unit alone says what one unit of t is")
	}
	newestFirst(s.table, stamps, stamp.instant)
	first := stamps[0]
	changes := s.clockChanges(first)
	if changes != nil {
		stamps = s.dropSkippedHour(stamps, changes)
	}
	wall, sameHour := make([]float64, len(stamps)), true
	s.times = make([]float64, len(stamps))
	for i, st := range stamps {
		if !st.hasDate && i > 0 { // Times of day go on past midnight.
			st.wall += max(0, math.Round((wall[i-1]-st.wall)/secondsPerDay)) * secondsPerDay
		}
		wall[i], s.times[i] = st.wall, st.instant()
		sameHour = sameHour && math.Mod(st.wall-first.wall, secondsPerDay) == 0
	}
	if sameHour && unit != "second" && unit != "minute" && unit != "hour" {
		copy(s.times, wall) // A day on which the clocks change is still one day.
	} else if changes != nil {
		s.times = undoClockChanges(wall, secondsPerHour, changes)
	}
	s.checkOrder(func(row int) string {
		if len(s.clock) == 1 && math.Mod(wall[row], secondsPerDay) == 0 && wall[row] == wall[row-1] {
			return `if another column has the time of day, name both, as in time = ["date", "hour"]; otherwise `
		}
		return ""
	})
	start := s.times[0]
	if e := s.keys.child("start"); e.present() {
		at := s.parseStart(e, format, first)
		if start = elapsedAt(at.wall, wall, s.times); at.zoned {
			start = elapsedAt(at.instant(), instants(stamps), s.times)
		}
	}
	if unit == "year" {
		toYears(s.times, start)
		return
	}
	for i, t := range s.times {
		s.times[i] = (t - start) / secondsPerUnit[unit]
	}
}

func instants(stamps []stamp) []float64 {
	all := make([]float64, len(stamps))
	for i, st := range stamps {
		all[i] = st.instant()
	}
	return all
}

// elapsedAt converts a time as the file writes it to the scale of elapsed, on which no hour is skipped or repeated.
func elapsedAt(t float64, written, elapsed []float64) float64 {
	i := slices.IndexFunc(written, func(w float64) bool { return w >= t })
	if i < 0 {
		i = len(written) - 1
	}
	return t + (elapsed[i] - written[i])
}

func (s *seriesReader) parseDates(format dateFormat) []stamp {
	stamps := make([]stamp, len(s.table.rows))
	fail := func(row int, why string) {
		failOn(s.keys.child("time").at, s.table.errorAt(row, "%v holds %q, %s", s.clock[0], s.timeCell(row), why))
	}
	for row := range stamps {
		var ok bool
		switch stamps[row], ok = format.parse(s.timeCell(row)); {
		case ok && (stamps[row].zoned != stamps[0].zoned || stamps[row].hasDate != stamps[0].hasDate):
			fail(row, fmt.Sprintf("and the first row %q; write a date, and an offset from UTC, in all rows or in none", s.timeCell(0)))
		case ok && math.Abs(float64(stamps[row].offset-stamps[0].offset)) > 2*secondsPerHour:
			fail(row, `whose offset from UTC is far from the first row's; if it is an interval, put spaces around the dash`)
		case ok:
		case format.written != "":
			fail(row, fmt.Sprintf("which does not fit date_format = %q", format.written))
		case row > 0:
			fail(row, "which is not a date like those above it")
		default:
			fail(row, "which is not a number, an ISO 8601 date or day.month.year; "+s.suggestFormat())
		}
	}
	return stamps
}

// parseStart reads the key start, which may be a TOML date, ISO 8601 or in the file's format.
func (s *seriesReader) parseStart(e *entry, format dateFormat, first stamp) stamp {
	text := fmt.Sprint(e.value)
	switch v := e.value.(type) {
	case time.Time:
		text = v.Format(time.RFC3339Nano)
	case float64:
		text = fmt.Sprintf("%.0f", v)
	}
	at, ok := format.parse(text)
	if !ok {
		at, ok = dateFormat{}.parse(text)
	}
	if !ok || at.hasDate != first.hasDate {
		e.at.Failf("expected a time like those of the file, such as %q", s.timeCell(0))
	}
	if at.zoned && !first.zoned {
		e.at.Failf("the times in %s have no offset from UTC, so leave it out here", s.table.name)
	}
	return at
}

// toYears turns Unix times into calendar years since start. In a monthly series each month is a twelfth.
func toYears(times []float64, start float64) {
	origin := fromUnix(start)
	lastDay := func(t time.Time) bool { return t.AddDate(0, 0, 1).Day() == 1 }
	monthly := !slices.ContainsFunc(times, func(t float64) bool {
		date := fromUnix(t)
		return math.Mod(t-start, secondsPerDay) != 0 || date.Day() != origin.Day() && (!lastDay(date) || !lastDay(origin))
	})
	anniversary := func(years int) float64 { return toUnix(origin.AddDate(years, 0, 0)) }
	for i, t := range times {
		date := fromUnix(t)
		years := date.Year() - origin.Year()
		if monthly {
			times[i] = float64(12*years+int(date.Month()-origin.Month())) / 12
			continue
		}
		if anniversary(years) > t {
			years--
		}
		times[i] = float64(years) + (t-anniversary(years))/(anniversary(years+1)-anniversary(years))
	}
}

func fromUnix(t float64) time.Time {
	whole, fraction := math.Modf(t)
	return time.Unix(int64(whole), int64(fraction*1e9)).UTC()
}

func toUnix(t time.Time) float64 { return float64(t.Unix()) + float64(t.Nanosecond())/1e9 }
