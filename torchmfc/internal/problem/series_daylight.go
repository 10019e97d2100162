package problem

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // Images and some clusters have no database of time zones.
)

// clockChange reports whether clocks may skip (forward) or repeat the hour that begins at a local time.
type clockChange func(wall float64, forward bool) bool

// zones stand for the rules of daylight saving in Europe, North America, Australia, New Zealand and Chile.
var zones = sync.OnceValue(func() (all []*time.Location) {
	for _, name := range []string{"Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "Australia/Sydney", "Pacific/Auckland", "America/Santiago"} {
		if zone, err := time.LoadLocation(name); err == nil {
			all = append(all, zone)
		}
	}
	return all
})

// atNight reports whether an hour is one that clocks skip or repeat somewhere.
func atNight(hour float64) bool { hour = math.Mod(hour, 24); return 1 <= hour && hour < 4 }

// clockChanges returns the test for a file whose first time is this one, or nil if its times cannot jump.
func (s *seriesReader) clockChanges(first stamp) clockChange {
	saving := s.keys.child("daylight_saving")
	name, _ := s.clock[0].label.(string)
	if first.zoned || !saving.flag() && (saving.present() || strings.Contains(strings.ToUpper(name), "UTC")) {
		return nil
	}
	return func(wall float64, forward bool) bool {
		if !first.hasDate {
			return atNight(wall/secondsPerHour) && (!forward || saving.flag())
		}
		return slices.ContainsFunc(zones(), func(zone *time.Location) bool {
			earlier := fromUnix(wall - 2*secondsPerDay).In(zone)
			_, change := earlier.ZoneBounds()
			_, before := earlier.Zone()
			_, after := change.Zone()
			late := (wall - toUnix(change) - float64(min(before, after))) / secondsPerHour
			// Some files name an hour by its end. Others number the hours, and so jump only at the end of the day.
			return before != after && forward == (after > before) && late >= 0 &&
				(late < 1 || late < 2 && atNight(wall/secondsPerHour) || late <= 24 && first.numbered && math.Mod(wall, secondsPerDay) <= secondsPerHour)
		})
	}
}

// dropSkippedHour removes the rows without a value that some files have for the hour that clocks skip.
func (s *seriesReader) dropSkippedHour(stamps []stamp, changes clockChange) []stamp {
	kept := 0
	for row, st := range stamps {
		if row == 0 || !isBlank(s.values.cell(row)) || !changes(st.wall, true) {
			stamps[kept], s.table.rows[kept] = st, s.table.rows[row]
			kept++
		}
	}
	s.table.rows = s.table.rows[:kept]
	return stamps[:kept]
}

// undoClockChanges returns the time that has passed at each local time. The clocks changed where a gap
// is an hour longer or shorter than the one beside it, if changes allows it then, and once a day at most.
func undoClockChanges(wall []float64, hour float64, changes clockChange) []float64 {
	elapsed := slices.Clone(wall)
	shift, lastChange := 0.0, math.Inf(-1)
	for i := 1; i < len(wall) && len(wall) > 2; i++ {
		usual := wall[2] - wall[1]
		if i > 1 {
			usual = elapsed[i-1] - elapsed[i-2]
		}
		jump := wall[i] - wall[i-1] - usual
		if usual > 0 && usual <= hour && math.Abs(math.Abs(jump)-hour) < 1e-6*hour && wall[i]-lastChange > 24*hour && changes(wall[i]-max(jump, 0), jump > 0) {
			shift, lastChange = shift-math.Copysign(hour, jump), wall[i]
		}
		elapsed[i] += shift
	}
	return elapsed
}
