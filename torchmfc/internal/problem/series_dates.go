package problem

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// stamp is a time as a file writes it.
type stamp struct {
	wall     float64 // what the clock shows, in seconds since 1970 or, without a date, since midnight
	offset   int32   // the clock's seconds ahead of UTC
	zoned    bool    // the offset is given
	hasDate  bool
	numbered bool // the time of day is an hour's bare number
}

func (s stamp) instant() float64 { return s.wall - float64(s.offset) }

// dateFormat says how to read a time. The zero value reads ISO 8601 and day.month.year.
type dateFormat struct {
	written    string // in the notation of strftime
	whole, day string // Go's layouts for all of it, and for the part before the time of day
}

const unixFormat = "%s"

var (
	goLayout = strings.NewReplacer(
		"%Y", "2006", "%y", "06", "%m", "1", "%b", "Jan", "%B", "January", "%d", "2", "%e", "2", "%j", "002", "%a", "Mon", "%A", "Monday",
		"%H", "15", "%I", "3", "%p", "PM", "%M", "4", "%S", "5", ".%f", "", "%z", "Z0700", "%Z", "MST", "%F", "2006-1-2", "%T", "15:4:5")
	clockCodes = regexp.MustCompile(`[T ,]*%[HIT].*`)
	dayLayouts = []string{"2006-1-2", "2.1.2006", "2.1.06", "2006/1/2", "2006.1.2", "20060102", "2006-01"}
	// timeOfDay captures the date, the hour, minute and second, AM or PM, and the offset. It passes over
	// a zone's name, which does not tell its offset.
	timeOfDay = regexp.MustCompile(`^(?:(.*?\d)[T ,]+)?(\d\d?)(?::([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?)? ?([AaPp][Mm])? ?` +
		`(Z|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?|UTC|GMT)?(?: ?\(?[A-Z]{1,3}T\)?)?$`)
	// interval captures the start of "A - B", of "00:00-01:00" and "00-01", and of ISO 8601's "A/B".
	interval = regexp.MustCompile(`^(.+?)[ \x{a0}][-–][ \x{a0}]|^(\d\d?(?::\d\d)?)[-–]\d\d?(?::\d\d)?$|^([^/]+T[^/]+)/`)
)

func newDateFormat(written string) dateFormat {
	return dateFormat{written, goLayout.Replace(written), goLayout.Replace(clockCodes.ReplaceAllString(written, ""))}
}

// dateFormat returns the format that the key date_format gives, or that a column of large numbers shows.
func (s *seriesReader) dateFormat() dateFormat {
	if e := s.keys.child("date_format"); e.present() {
		f := newDateFormat(e.text())
		if f.written != unixFormat && (f.whole == f.written || strings.Contains(f.whole, "%")) {
			e.at.Failf(`expected a format such as "%%d/%%m/%%Y %%H:%%M", with the codes %%Y %%y %%m %%b %%B %%d %%j %%a %%A %%H %%I %%p %%M %%S %%z %%Z, or "%%s" for Unix times`)
		}
		return f
	}
	first := s.timeCell(0)
	if _, isNumber := parsePlain(first); !isNumber || len(first) == len("20060102") {
		return dateFormat{}
	}
	if compact := map[int]string{10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}[len(first)]; compact != "" && s.fits(compact) {
		s.failAt(0, "%s may be a date or a Unix time; set date_format = %q, or %q for Unix times", first, compact, unixFormat)
	}
	return newDateFormat(unixFormat)
}

// fits reports whether a format reads every row.
func (s *seriesReader) fits(written string) bool {
	f := newDateFormat(written)
	for row := range s.table.rows {
		if _, ok := f.parse(s.timeCell(row)); !ok {
			return false
		}
	}
	return true
}

func (s *seriesReader) suggestFormat() string {
	formats := slices.DeleteFunc([]string{
		"%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%b %d, %Y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y", "%d %B %Y",
	}, func(written string) bool { return !s.fits(written) })
	if len(formats) == 0 {
		return `for another kind of date, set date_format, as in date_format = "%d/%m/%Y %H:%M"`
	}
	return fmt.Sprintf(`set date_format = "%s"`, strings.Join(formats, `" or "`))
}

// parse reads a date, a time of day, or both. Of an interval it reads the start.
func (f dateFormat) parse(text string) (stamp, bool) {
	if f.written == unixFormat {
		t, ok := parsePlain(text)
		for ok && t >= 1e11 { // milliseconds, microseconds or nanoseconds
			t /= 1000
		}
		return stamp{wall: t, zoned: true, hasDate: true}, ok
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil && f.written == "" {
		return stampOf(t, true), true
	}
	if !strings.Contains(f.written, " - ") {
		text = startOf(text)
	}
	if m := timeOfDay.FindStringSubmatch(text); m != nil {
		if st, ok := f.parseDay(m[1]); ok || m[1] == "" {
			return st.withTimeOfDay(m[2], m[3], m[4], m[5], m[6])
		}
	}
	if t, err := time.Parse(f.whole, text); err == nil && f.written != "" {
		return stampOf(t, strings.Contains(f.written, "%z")), true
	}
	return f.parseDay(text)
}

// startOf returns the start of an interval, and any other text as it is.
func startOf(text string) string {
	if m := interval.FindStringSubmatch(text); m != nil {
		return m[1] + m[2] + m[3]
	}
	return text
}

func stampOf(t time.Time, zoned bool) stamp {
	_, offset := t.Zone()
	st := stamp{wall: toUnix(t) + float64(offset), zoned: zoned, hasDate: true}
	if zoned {
		st.offset = int32(offset)
	}
	return st
}

func (f dateFormat) parseDay(text string) (stamp, bool) {
	layouts := dayLayouts
	if f.written != "" {
		layouts = []string{f.day}
	}
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil && text != "" {
			return stampOf(t, false), true
		}
	}
	return stamp{}, false
}

// withTimeOfDay adds what timeOfDay captured. The hour may be 24, or 25 on the day on which clocks go back.
func (s stamp) withTimeOfDay(hour, minute, second, half, zone string) (stamp, bool) {
	number := func(text string) int { n, _ := strconv.Atoi(text); return n } // digits, or nothing for 0
	h := number(hour)
	if half != "" {
		if h %= 12; strings.EqualFold(half, "PM") {
			h += 12
		}
	}
	seconds, _ := parsePlain("0" + second)
	s.wall += float64(h*secondsPerHour+number(minute)*60) + seconds
	s.numbered, s.zoned = minute == "" && half == "", zone != ""
	if zone = strings.ReplaceAll(strings.TrimLeft(zone, "ZUTCGM"), ":", ""); zone != "" {
		if s.offset = int32(number(zone[1:3])*secondsPerHour + number(zone[3:])*60); zone[0] == '-' {
			s.offset = -s.offset
		}
	}
	return s, h <= 25
}
