package problem_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// seriesSets turns "KEY=VALUE; ..." into assignments to the series, with one step for each unit of time.
func seriesSets(horizon int, keys string) []string {
	sets := []string{fmt.Sprint("time.horizon=", horizon), fmt.Sprint("time.steps=", horizon)}
	for key := range strings.SplitSeq(keys, "; ") {
		if strings.HasPrefix(key, "time.") {
			sets = append(sets, key)
		} else if key != "" {
			sets = append(sets, "data.price."+key)
		}
	}
	return sets
}

// wantSeries checks the value at each step but the last, at which the horizon is reached.
func wantSeries(t *testing.T, data, keys string, want ...float64) {
	t.Helper()
	p, err := load(withSeries, data, seriesSets(len(want), keys)...)
	if err != nil {
		t.Errorf("%.80q with %s: %v", data, keys, err)
	} else if got := p.Report[0].Value.Values; !floats.EqualApprox(got[:len(got)-1], want, 1e-9) {
		t.Errorf("%.80q with %s gives %v, want %v", data, keys, got, want)
	}
}

func csvOf(header string, rows int, row func(i int) string) string {
	lines := []string{header}
	for i := range rows {
		lines = append(lines, row(i))
	}
	return strings.Join(lines, "\n")
}

func upTo(n int) []float64 { return floats.Span(make([]float64, n), 0, float64(n-1)) }

func TestARemedyGivesTheSeries(t *testing.T) {
	const h = "hour,eur\n"
	for _, c := range []struct {
		data, keys, says, remedy string
		want                     []float64
	}{
		{h + "0,1\n1,2\n2,3\n5,9\n6,7", "", "data.csv:5: the series is evenly spaced, but has a gap from 2 to 5", "missing=hold", []float64{1, 2, 3, 3, 3, 9, 7}},
		{h + "0,1\n1,2\n2,3\n5,9\n6,7", "", `missing = "linear"`, "missing=linear", []float64{1, 2, 3, 5, 7, 9, 7}},
		{h + "0,1\n1,2\n2,3\n5,9\n6,7", "interp=linear", "gap", "missing=hold", []float64{1, 2, 3, 3, 3, 9}},
		{h + "0,1\n1,2\n2,3\n5,9\n6,7", "start=4", "gap", "missing=linear", []float64{7, 9}},
		{h + "0,1\n1,-\n2,\n3,7", "", `data.csv:3: column "eur" holds "-"`, "missing=linear", []float64{1, 3, 5}},
		{h + "0,1\n1,2\n2,n/e", "missing=linear", "no value after", "missing=hold", []float64{1, 2, 2}},
		{h + "0,\n1,2\n2,3", "missing=hold", "set start", "start=1", []float64{2, 3}},
		{h + "0,1\n60,2\n120,3", "", "only this row of 3 is read", "scale=60", []float64{1, 2, 3}},
		{h + "0,1\n60,2\n120,3", "", "scale = 1", "scale=1", []float64{1, 1, 1}},
		{csvOf("hour,eur", 96, func(i int) string { return fmt.Sprint(15*i, ",", i/4) }), "", "exactly 60 times", "scale=60", upTo(24)},
		{h + "1,5\n2,6\n3,7", "", "set start = 1", "start=1", []float64{5, 6, 7}},
		{csvOf("hour,eur", 24, func(i int) string { return fmt.Sprint(i+1, ",", i) }), "", "starts at time 1", "unit=hour", upTo(24)},
		{h + "0,1\n1,2\n2,3\n2,4\n3,5", "", `clocks went back, set unit = "hour"`, "unit=hour", []float64{1, 2, 3, 4, 5}},
		{h + "0,1\n1,2\n3,3\n4,4\n5,5", "unit=hour", "daylight_saving = true", "daylight_saving=true", []float64{1, 2, 3, 4, 5}},
		{h + "47974,1\n47974.04167,2\n47974.08333,3", "unit=hour", `start = 47974, and if these are a spreadsheet's dates also scale`, "start=47974; scale=1/24", []float64{1, 2, 3}},
		{"hour;eur\n0;340\n1;11.843", "", `"11.843" in column "eur" may have`, `decimal=","`, []float64{340, 11843}},
		{"hour;eur\n0;340\n1;11.843", "", `decimal = "."`, `decimal="."`, []float64{340, 11.843}},
		{"hour;eur\n0;3,5\n1;11.843", `decimal="."`, `but decimal is "."`, `decimal=","`, []float64{3.5, 11843}},
		{h + "0,1\n1,\"1,234\"", "", "thousands", `decimal="."`, []float64{1, 1234}},
		{h + "2031-05-06,1\n2031-05-07,2", "", `unit = "day"`, "unit=day", []float64{1, 2}},
		{h + "1935792000,1\n1935795600,2", "", `unit = "hour"`, "unit=hour", []float64{1, 2}},
		{h + "2031050623,1\n2031050700,2", "unit=hour", `date_format = "%Y%m%d%H"`, "date_format=%Y%m%d%H", []float64{1, 2}},
		{h + "05/06/2031,1\n05/07/2031,2", "unit=day", `date_format = "%d/%m/%Y" or "%m/%d/%Y"`, "date_format=%m/%d/%Y", []float64{1, 2}},
		{h + "31/05/2031 23:00,1\n01/06/2031 00:00,2", "unit=hour; date_format=%m/%d/%Y", "does not fit", "date_format=%d/%m/%Y %H:%M", []float64{1, 2}},
		{"hour,h,eur\n2031-05-06,24,1\n2031-05-07,1,2\n2031-05-07,2,3", "unit=hour", "name both", `time=["hour", "h"]`, []float64{1, 2, 3}},
		{"2031-05-06 00:00:00+00:00,1\n2031-05-06 01:00:00+00:00,2", "unit=hour", "time = 1 and column = 2", "time=1; column=2", []float64{1, 2}},
		{"hour;Preis [\x80]\n0;1,5\n1;2", "column=Preis [€]", "not UTF-8", "column=2", []float64{1.5, 2}},
		// Weekdays, with a blank on a holiday and another before the start.
		{h + "2031-03-04,\n2031-03-05,1\n2031-03-06,2\n2031-03-07,3\n2031-03-10,.\n2031-03-11,4", "unit=day; start=2031-03-05", "gap from 2031-03-07 to 2031-03-10", "missing=hold", []float64{1, 2, 3, 3, 3, 3, 4}},
	} {
		_, err := load(withSeries, c.data, seriesSets(len(c.want), c.keys)...)
		wantRefusal(t, err, c.says)
		wantSeries(t, c.data, c.keys+"; "+c.remedy, c.want...)
	}
}

func TestSeriesThatNeedNoRemedy(t *testing.T) {
	const h = "hour,eur\n"
	wantSeries(t, h+"0,1\n0.25,2\n0.5,3\n0.75,6\n1,5\n1.25,5\n1.5,5\n1.75,9", "", 3, 6)
	wantSeries(t, h+"0,1\n2,2\n3,3\n7,4", "", 1, 1, 2, 3, 3, 3, 3, 4) // a tariff, which is not evenly spaced
	wantSeries(t, h+"0,1\n1,2\n2,-\n3,-\n9,see note 1\n-,-\nSource: the exchange", "", 1, 2)
	wantSeries(t, h+"2,3\n1,2\n0,1", "", 1, 2, 3)
	wantSeries(t, "hour;eur\n0;46.617,25\n1;11.843\n2;1 200,5\n3;1.000.000", "", 46617.25, 11843, 1200.5, 1e6)
	wantSeries(t, "hour;eur\n0;11.843\n1;0.5", "", 11.843, 0.5)
	wantSeries(t, h+"0,\"1,234\"\n1,\"1,234.5\"", "", 1234, 1234.5)
	wantSeries(t, "0;1,5;2,5\n1;3,5;4,5", "time=1; column=3", 2.5, 4.5)
	wantSeries(t, "2031-05-06,\n2031-05-07,2\n2031-05-08,3", "time=1; column=2; unit=day; start=2031-05-07", 2, 3)
	wantSeries(t, h+"22:00,1\n23:00,2\n00:00,3\n03:00,4", "unit=hour", 1, 2, 3, 3, 3, 4)
	wantSeries(t, h+"06.05.2031 23:00,1\n06.05.2031 24:00,2\n07.05.2031 01:00,3", "unit=hour", 1, 2, 3)
	wantSeries(t, h+"2031-03-08 00:00:00-05:00,1\n2031-03-09 00:00:00-05:00,2\n2031-03-10 00:00:00-04:00,3", "unit=day", 1, 2, 3)
	months := csvOf("hour,eur", 12, func(i int) string { return fmt.Sprintf("2032-%02d-01,%d", i+1, i) })
	wantSeries(t, months, "unit=year; time.horizon=1", upTo(12)...)
	days := csvOf("hour,eur", 366, func(i int) string {
		return time.Date(2032, 1, 1+i, 0, 0, 0, 0, time.UTC).Format("20060102") + fmt.Sprint(",", i)
	})
	wantSeries(t, days, "unit=year; time.horizon=1", upTo(366)...)
	wantSeries(t, days, "unit=week", 3, 10)
}

func TestRoundedTimesMeetTheirSteps(t *testing.T) {
	for _, perHour := range []int{3, 6, 7, 12, 60} {
		for decimals := 2; decimals <= 5; decimals++ {
			data := csvOf("hour,eur", 4*perHour, func(i int) string { return fmt.Sprintf("%.*f,%d", decimals, float64(i)/float64(perHour), i) })
			wantSeries(t, data, "time.horizon=4", upTo(4*perHour)...)
			wantSeries(t, data, "time.horizon=4; per_step=start", upTo(4*perHour)...)
			n := float64(perHour)
			wantSeries(t, data, "", (n-1)/2, n+(n-1)/2, 2*n+(n-1)/2, 3*n+(n-1)/2)
		}
	}
}

// Each file is written from true instants, and the value in a row is the number of whole hours since the first.
func TestDownloadsAcrossChangesOfTheClocks(t *testing.T) {
	type row = func(from, to time.Time, value int) string
	as := func(layout string) row {
		return func(from, _ time.Time, v int) string { return fmt.Sprintf("%q,%d", from.Format(layout), v) }
	}
	between := func(layout string) row {
		return func(from, to time.Time, v int) string {
			return fmt.Sprintf(`"%s - %s","%d.00"`, from.Format(layout), to.Format(layout), v)
		}
	}
	layouts := []struct {
		name, header, keys string
		row                row
	}{
		{"ISO", "hour,eur", "", as(time.RFC3339)},
		{"pandas", "hour,eur", "", as("2006-01-02 15:04:05-07:00")},
		{"local", "hour,eur", "", as("2006-01-02T15:04")},
		{"ENTSO-E", "hour,eur,BZN", "", between("02.01.2006 15:04")},
		{"ENTSO-E with zones", "hour,eur", "date_format=%d/%m/%Y %H:%M:%S", between("02/01/2006 15:04:05 (MST)")},
		{"Excel", "hour,eur", "date_format=%m/%d/%y", as("1/2/06 3:04 PM")},
		{"SMARD", "\ufeffhour;bis;eur", "", func(from, to time.Time, v int) string {
			return fmt.Sprintf("%s;%s;%d,00", from.Format("02.01.2006 15:04"), to.Format("02.01.2006 15:04"), v)
		}},
		{"SMARD in English", "hour;eur", "date_format=%b %d, %Y", func(from, _ time.Time, v int) string {
			return fmt.Sprintf("%s;%d.00", from.Format("Jan 2, 2006 3:04 PM"), v)
		}},
		{"two columns", "day;hour;eur", `time=["day", "hour"]`, func(from, to time.Time, v int) string {
			return fmt.Sprintf("%s-%s;%d", from.Format("02.01.2006;15:04"), to.Format("15:04"), v)
		}},
		{"Binance", "", "time=1; column=2", func(from, to time.Time, v int) string {
			return fmt.Sprint(from.UnixMilli(), ",", v, ",", to.UnixMilli()-1)
		}},
		{"microseconds", "hour,eur", "", func(from, _ time.Time, v int) string { return fmt.Sprint(from.UnixMicro(), ",", v) }},
	}
	for _, day := range [][2]string{{"Europe/Berlin", "2031-03-30"}, {"Europe/Berlin", "2031-10-26"}, {"America/Chicago", "2031-03-09"}, {"America/Chicago", "2031-11-02"}, {"Europe/Dublin", "2031-10-26"}} {
		zone, err := time.LoadLocation(day[0])
		if err != nil {
			t.Fatal(err)
		}
		midnight, _ := time.ParseInLocation(time.DateOnly, day[1], zone)
		for _, layout := range layouts {
			for _, perHour := range []int{1, 4} {
				at := func(i int) time.Time { return midnight.Add(time.Duration(i) * time.Hour / time.Duration(perHour)) }
				const hours = 30
				line := func(i int) string { return layout.row(at(i), at(i+1), i/perHour) }
				keys := "unit=hour; " + layout.keys
				wantSeries(t, csvOf(layout.header, hours*perHour, line), keys, upTo(hours)...)
				newestFirst := csvOf(layout.header, hours*perHour, func(i int) string { return line(hours*perHour - 1 - i) })
				start := at(10 * perHour)
				if layout.name == "Binance" || layout.name == "microseconds" {
					start = start.UTC()
				}
				wantSeries(t, newestFirst, keys+"; start="+start.Format("2006-01-02T15:04:05"), upTo(hours)[10:]...)
			}
		}
		// The hours of each day are numbered from 1 to 23, 24 or 25.
		numbered := csvOf("day,hour,eur", 30, func(i int) string {
			at := midnight.Add(time.Duration(i) * time.Hour)
			since := at.Sub(time.Date(at.Year(), at.Month(), at.Day(), 0, 0, 0, 0, zone))
			return fmt.Sprint(at.Format(time.DateOnly), ",", since.Hours()+1, ",", i)
		})
		wantSeries(t, numbered, `unit=hour; time=["day", "hour"]`, upTo(30)...)
	}
	wantSeries(t, "hour,eur\n30.03.2031 00:00,0\n30.03.2031 01:00,1\n30.03.2031 02:00,\n30.03.2031 03:00,2\n30.03.2031 04:00,3", "unit=hour", upTo(4)...)
}

func TestSeriesThatAreRefused(t *testing.T) {
	hours := func(day string, hours ...int) string {
		return csvOf("hour,eur", len(hours), func(i int) string { return fmt.Sprintf("%s %02d:00,%d", day, hours[i], i) })
	}
	for _, c := range []struct{ data, keys, says string }{
		{hours("2031-05-06", 0, 1, 3, 4, 5), "unit=hour", "gap"},
		{hours("2031-05-06", 0, 1, 2, 2, 3), "unit=hour", "once"},
		{hours("2031-03-30", 0, 1, 3, 4, 5), "unit=hour; daylight_saving=false", "gap"},
		{hours("2031-03-30", 10, 11, 13, 14, 15), "unit=hour", "gap"},
		{hours("2031-05-06", 0, 1, 2), "unit=second", "check unit"},
		{hours("2031-05-06", 0, 1, 2), "unit=hour; scale=2", "scale is for"},
		{hours("2031-05-06", 0, 1, 2), "unit=hour; start=2031-05-05", "after start"},
		{hours("2031-05-06", 0, 1, 2), "unit=hour; start=2031-05-06T00:00:00Z", "no offset"},
		{hours("2031-05-06", 0, 1, 2), "unit=hour; start=3", "expected a time"},
		{hours("2031-05-06", 0, 1, 2), "unit=hour; date_format=dd/mm/yyyy", "expected a format"},
		{hours("2031-02-30", 0, 1, 2), "unit=hour", "not a number, an ISO 8601 date"},
		{"hour,eur\n2031-05-06 00:00Z,1\n2031-05-06 01:00,2", "unit=hour", "in all rows or in none"},
		{csvOf("hour,eur", 5, func(i int) string { return fmt.Sprintf("06.05.2031 0%d:00-0%d:00,1", i, i+1) }), "unit=hour", "interval"},
		{"hour,eur\n0,1\n1,2 EUR\n2,3", "missing=hold", `"2 EUR"`},
		{"hour,eur\n0,1\n1e-9,1\n2e-9,1\n3e-9,1\n9,1", "missing=hold", "more than"},
		{"hour,eur\n-1e308,1\n1,1\n2,1\n3,1\n4,1", "missing=hold", "more than"},
		{"hour,eur\n1935792000,1\n1e999,2", "unit=hour", `"1e999"`},
		{"0,1\nNA,NA\n1,2\n2,3", "time=1; column=2", "data.csv:2: this line has no number"},
		{"0,1\n1,2\n2,3", "time=0; column=1", "from 1"},
		{"0,1\n1,2\n2,3", "time=1; column=3", "only 2 columns"},
		{"Price,hour,eur\nTicker,ABC,ABC\nDate,,\n2031-03-03,0,1", "", "data.csv:3: the file has extra header lines"},
		{"lat,lon,height\n52,13,38\n\nhour,eur\n0,1\n1,2", "", "data.csv:4: the file has extra header lines"},
		{"lat,lon\n52,13\n\nhour,eur,sun\n0,1,1\n1,2,1", "", "data.csv:4: the file has extra header lines"},
	} {
		_, err := load(withSeries, c.data, seriesSets(3, c.keys)...)
		wantRefusal(t, err, c.says)
	}
}

func TestABlankLineInOneColumnIsABlankCell(t *testing.T) {
	text := edit(t, small, "init = 0", `init = "start.a"`) + "[data.start]\nrows = \"data.csv\""
	for data, place := range map[string]string{"a\n1\n\n3\n": ":3:", "a\n\n2\n3\n": ":2:", "a\n1\n\"\"\n3\n": ":3:", "a,\n1,\n,\n3,\n": ":3:", "a\n1\n2\n\"\"\n": ":4:"} {
		_, err := load(text, data)
		wantRefusal(t, err, "data.csv"+place, "blank")
	}
	if got := mustLoad(t, text, "Title\n\na\n1\n# a remark\n3\n\n\n").Control.Draws[0].Value.Values; !slices.Equal(got, []float64{1, 3}) {
		t.Errorf("the rows are %v", got)
	}
}

func TestARunOfFormat1KeepsTheMeaningOfItsData(t *testing.T) {
	text := edit(t, withSeries, "init = 0", `init = "start.a"`) + "[data.start]\nrows = \"rows.csv\""
	for data, want := range map[string][]float64{
		"hour,eur\n0,1\n0.5,2\n1,3\n1.5,4\n3,5": {1, 3, 4, 5}, // sampled, and with a hole
		"hour;eur\n0;11.843\n60;2":              {11.843, 11.843, 11.843, 11.843},
		"hour,eur\n0,1\n1.004,2\n2.004,3":       {1, 1, 2, 3},
	} {
		source := problem.FromFS("p.toml", []byte(text), fstest.MapFS{"data.csv": {Data: []byte(data)}, "rows.csv": {Data: []byte("a\n1\n\n2")}})
		source.Format1 = true
		p, err := problem.Load(source, seriesSets(3, ""))
		if err != nil {
			t.Errorf("%q: %v", data, err)
		} else if got := p.Report[0].Value.Values; !slices.Equal(got, want) {
			t.Errorf("%q gives %v, want %v", data, got, want)
		}
	}
}
