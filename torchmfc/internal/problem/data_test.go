package problem_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

const withSeries = small + `[data.price]
series = "data.csv"
time = "hour"
column = "eur"
[report]
price = "price"
`

func utf16(t *testing.T, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestSeriesAtTheSteps(t *testing.T) {
	for _, c := range []struct {
		data string
		sets []string
		want []float64
	}{
		// In floating point the third step of 0.1 is not at 0.3.
		{"hour,eur\n0,1\n0.3,2\n0.65,3", nil, []float64{1, 1, 1, 2, 2, 2, 2.5, 3, 3, 3, 3}},
		{"hour,eur\n0,1\n0.333334,2\n0.666667,3", []string{"time.steps=3"}, []float64{1, 2, 3, 3}},
		{"hour,eur\n-1,9\n0,1\n0.1,9\n0.5,2\n1,3\n2,9", []string{"time.steps=2", "data.price.per_step=start"}, []float64{1, 2, 3}},
		{"hour,eur\n-1,9\n0,1\n0.1,9\n0.5,2\n1,3\n2,9", []string{"time.steps=2"}, []float64{0.2*1 + 0.8*9, 2, 3}},
		{"hour,eur\n0,0\n0.25,4\n1,1", []string{"time.steps=2", "data.price.interp=linear", "data.price.per_step=mean"}, []float64{(2 + 3.5) / 2, 2, 1}},
		{"hour,eur\n-1,-4\n0.5,2\n1,0", []string{"time.steps=4", "data.price.interp=linear"}, []float64{0, 1, 2, 1, 0}},
	} {
		if got := mustLoad(t, withSeries, c.data, c.sets...).Report[0].Value.Values; !floats.EqualApprox(got, c.want, 1e-12) {
			t.Errorf("%q gives %v, want %v", c.data, got, c.want)
		}
	}
}

func TestCSVAsSpreadsheetsSaveIt(t *testing.T) {
	for name, data := range map[string]string{
		"clean":            "hour,eur\n0,1.5\n0.5,-2\n",
		"mark and CRLF":    "\ufeffhour,eur\r\n0,1.5\r\n0.5,-2\r\n",
		"CR":               "hour,eur\r0,1.5\r0.5,-2",
		"semicolons":       "hour;eur\n0;1,500\n0,5;-2\n",
		"comma in a name":  "hour;eur;a, b\n0;1,5;1\n0,5;-2;1\n",
		"quoted commas":    "\"hour\",\"eur\"\n\"0\",\"1,5\"\n\"0,5\",\"-2\"\n",
		"UTF-16 and tabs":  utf16(t, "hour\teur\r\n0\t1.5\r\n0.5\t-2\r\n"),
		"case and spaces":  " Hour , EUR\n 0, 1.5 \n .5, −2e0\n",
		"blank rows":       "\n,,\nhour,eur,\n\n0,1.5,\n,,\n0.5,-2,\n,,\n",
		"titles":           "Prices, by hour;\nYear;2024;draft\n\nhour;eur\n0;1,5\n0,5;-2\n",
		"numpy":            "# hour,eur\n0.0e+00,1.5e+00\n5.0e-01,-2.0e+00\n",
		"index and labels": ",eur,note,hour\n0,1.5,\"a, b\",0\n1,-2,,0.5\n",
	} {
		p, err := load(withSeries, data, "time.steps=2")
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := p.Report[0].Value.Values; !slices.Equal(got, []float64{1.5, -2, -2}) {
			t.Errorf("%s gives %v", name, got)
		}
	}
}

func TestBadDataIsRefusedByLine(t *testing.T) {
	for _, c := range []struct{ data, place, says string }{
		{"hour,eur\n0,1\n\n0.5,\n", "data.csv:4:", "blank"},
		{"hour,eur\n0,1\n,2\n", "data.csv:3:", "blank"},
		{"hour,eur\n0,1\n0.5,NaN\n", "data.csv:3:", `"NaN"`},
		{"hour,eur\n0,1\n#N/A,#N/A\n0.5,2\n", "data.csv:3:", `"#N/A"`},
		{"hour,eur\n0,NA\n0.5,2\n", "data.csv:2:", `"NA"`},
		{"hour,eur\n00:00,1\n00:30,2\n", "data.csv:2:", `"00:00"`},
		{"hour,eur\n0,1\n0.7,2\n0.5,3\n", "data.csv:4:", "sort"},
		{"hour,eur\n0,1\n0.5,2\n0.5,3\n", "data.csv:4:", "once"},
		{"hour,eur\n0,1\n0.4,2\n", "data.csv:3:", "reaches time 0.8"},
		{"hour,eur\n0.1,1\n0.6,2\n", "data.csv:2:", "starts at time 0.1"},
		{"hour,eur\n0,\"1,234\"\n0.5,2\n", "data.csv:2:", "thousands"},
		{"hour,eur\n0,1,5\n1,2\n", "data.csv:2:", "3 cells"},
		{"hour,eur\n0,1\n1,2,5\n", "data.csv:3:", "3 cells"},
		{"hour,euro\n0,1\n1,2\n", "data.csv", `did you mean "euro"`},
		{"hour,eur,eur\n0,1,1\n1,2,2\n", "data.csv", "2 columns named"},
		{"hour,eur\nh,EUR/kWh\n0,1\n1,2\n", "data.csv:2:", `"h,EUR/kWh", has no number`},
		{"day,hour,eur\nMon,0,1\nMon,1,2\nTotal,2,3\n", "data.csv:4:", "summary"},
		{"hour,eur\n", "data.csv", "rows of numbers"},
		{"0,1\n1,2\n", "data.csv", "column names"},
		{"PK\x03\x04\x00", "data.csv", "not a text file"},
	} {
		_, err := load(withSeries, c.data)
		wantRefusal(t, err, "p.toml:2", c.place, c.says)
	}
	_, err := load(withSeries, "hour,eur\n0,1\n0.5,2\n", "data.price.interp=linear")
	wantRefusal(t, err, "data.csv:3:", "reaches time 0.5")
}

func TestTOMLAsWindowsEditorsSaveIt(t *testing.T) {
	for _, name := range []string{"crowd-motion", "drones"} {
		clean := testbed.Load(t, name)
		text := string(clean.Source.Text)
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for _, saved := range []string{"\ufeff" + text, crlf, utf16(t, crlf), "# caf\xe9\n" + text} {
			if mustLoad(t, saved, "").Identity() != clean.Identity() {
				t.Errorf("%s changes when it is saved as %.40q", name, saved)
			}
		}
	}
	_, err := load("\ufeff"+strings.ReplaceAll(edit(t, small, "sigma*dW", "s*dW"), "\n", "\r\n"), "")
	wantRefusal(t, err, "p.toml:15:13")
}

func TestRowsAreDealtWholeAndEvenly(t *testing.T) {
	text := edit(t, small, "init = 0", `init = "start.a + start['b c']"`) + "[data.start]\nrows = \"data.csv\""
	draws := mustLoad(t, text, "name,a,b c\nann,1,10\nbob,2,20\ncy,3,30\n").Control.Draws
	a, b := draws[0].Value, draws[1].Value
	if a.Op != graph.Lookup || a.Args[0] != b.Args[0] || !slices.Equal(b.Values, []float64{10, 20, 30}) {
		t.Fatalf("the columns %v and %v do not read one row", a, b)
	}
	r, first := rand.New(rand.NewPCG(1, 2)), map[float32]int{}
	for particles := 1; particles <= 300; particles++ {
		rows, counts := make([]float32, particles), make([]float64, 3)
		a.Args[0].Law.Draw(r, rows)
		for _, row := range rows {
			counts[int(row)]++
		}
		if first[rows[0]]++; floats.Max(counts)-floats.Min(counts) > 1 {
			t.Fatalf("%d particles get the rows %v times", particles, counts)
		}
	}
	if min(first[0], first[1], first[2]) < 70 {
		t.Errorf("the first particle gets the rows %v times", first)
	}
}

func TestAFileThatASetNamesIsKeptUntilItIsNamedAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.csv")
	write := func(price string) {
		if err := os.WriteFile(path, []byte("hour,eur_per_kwh\n0,"+price+"\n24,0\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("1")
	set := "data.price.series=" + path
	p := testbed.Load(t, "ev-fleet", set)
	write("2")
	for further, same := range map[string]bool{"nu=0.2": true, set: false} {
		if q, err := p.With(further); err != nil || (q.Identity() == p.Identity()) != same {
			t.Errorf("after %s the data should be the same: %v (%v)", further, same, err)
		}
	}
}

func TestStoredNamesStayInTheirFolder(t *testing.T) {
	for written, prefix := range map[string]string{"data/a.csv": "data/a.csv", `.\data\a.csv`: "data/a.csv", "../a.csv": "outside/", "/tmp/a.csv": "outside/"} {
		if got := problem.StoredName(written); !strings.HasPrefix(got, prefix) || strings.Contains(got, "..") {
			t.Errorf("%s is stored as %s", written, got)
		}
	}
}
