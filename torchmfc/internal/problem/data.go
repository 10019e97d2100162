package problem

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"strings"
	"unicode"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

func (l *loader) declareData() {
	for _, e := range l.root.child("data").children() {
		e.only(dataKeys)
		switch {
		case e.child("series").present():
			e.only(seriesKeys)
			l.define(e.name, e.key, func() formula.Value { return l.series(e) }).observed = always
		case e.child("rows").present() && l.Kind == KindControl:
			l.declareRows(e.only(rowsKeys))
		case e.child("picture").present() && l.Kind == KindStopping:
			e.only(pictureKeys)
			l.define(e.name, e.key, func() formula.Value { return l.picture(e.child("picture")) })
		case l.Kind == KindControl:
			e.key.Failf("data in a control problem is a series or rows, each the path of a CSV file")
		default:
			e.key.Failf("data in a stopping problem is a series or a picture")
		}
	}
}

// file reads the data file that an entry names. A path from --set is relative to the working directory.
func (l *loader) file(e *entry) []byte {
	written := e.text()
	if strings.ContainsFunc(written, unicode.IsControl) {
		e.at.Failf("the path is %q; write it with /, since a backslash in quotes starts an escape", written)
	}
	key := written
	if e.set && !l.source.confined {
		key = setPrefix + written
	}
	data, err := l.source.file(key)
	if key != written && (e.further || errors.Is(err, fs.ErrNotExist)) {
		data, err = readAtMost(maxDataSize, openFile, written)
	}
	if err != nil {
		e.at.Failf("cannot read the data: %w", err)
	}
	l.Source.Files[key] = data
	return data
}

// table reads the CSV file that a key of a [data.NAME] table names.
func (l *loader) table(data *entry, key string) *Table {
	file := data.child(key)
	table, err := ReadTable(file.text(), l.file(file))
	failOn(file.at, err)
	table.decimal = data.child("decimal").word()
	table.remedy = `set decimal = "," or decimal = "." to say which is the decimal mark`
	table.format1 = l.source.Format1 && !file.further
	return table
}

func failOn(at formula.Place, err error) {
	if err != nil {
		at.Failf("%w", err)
	}
}

// rowsData is a table of which each particle gets one whole row.
type rowsData struct {
	name  string
	table *Table
	row   *graph.Node // the number of the particle's row
}

// maxRows is the largest count that float32, the type of a draw, can tell from its neighbours.
const maxRows = 1 << 24

func (l *loader) declareRows(e *entry) {
	table := l.table(e, "rows")
	if table.Header == nil {
		failOn(e.child("rows").at, table.noHeader())
	}
	count := table.Rows()
	if count > maxRows {
		e.key.Failf("the file has %d rows, and the limit is %d", count, maxRows)
	}
	law := &graph.Law{Draw: func(r *rand.Rand, out []float32) { dealRows(r, count, out) }}
	l.rows[e.name] = &rowsData{e.name, table, l.g.Noise(e.name, graph.Particle, law)}
	l.define(e.name, e.key, nil).refusal = e.name + " is a table; name a column, as in " + e.name + "." + table.Header[len(table.Header)-1]
}

// dealRows gives out every row equally often, as far as len(out) allows, in random order.
func dealRows(r *rand.Rand, rows int, out []float32) {
	whole := len(out) / rows * rows
	for i := range whole {
		out[i] = float32(i % rows)
	}
	// Floyd's algorithm picks the rest without repeats, in a time that does not grow with the file.
	picked := make(map[int]bool, len(out)-whole)
	for i := whole; i < len(out); i++ {
		top := rows - len(out) + i
		row := r.IntN(top + 1)
		if picked[row] {
			row = top
		}
		picked[row], out[i] = true, float32(row)
	}
	r.Shuffle(len(out), func(i, j int) { out[i], out[j] = out[j], out[i] })
}

// defineColumn defines a name such as start.px. Only the columns that are used need to hold numbers.
func (l *loader) defineColumn(rows *rowsData, name string, at func() formula.Place) *definition {
	values, err := rows.table.Column(name)
	failOn(at(), err)
	name = rows.name + "." + name
	l.contents[name] = values
	return l.register(&definition{name: name, at: at(), observed: ifUsed, compute: func() formula.Value {
		return formula.Scalar(l.g.Lookup(values, rows.row), formula.StartDraw)
	}})
}

// isPictureFile tells the path of a picture from a picture itself.
func isPictureFile(text string) bool { return strings.HasSuffix(strings.ToLower(text), ".txt") }

// picture reads '#' as 1 and '.' as 0, with one line for each value of the first of two coordinates.
func (l *loader) picture(e *entry) formula.Value {
	space := l.Stopping.Space
	if l.Stopping.Cells == 0 || len(space) > 2 {
		e.key.Failf("a picture needs a space of one or two coordinates, and cannot define it")
	}
	last := space[len(space)-1]
	width := last.High - last.Low + 1
	var values []float64
	text, at := e.text(), e.at
	if isPictureFile(text) {
		at = formula.Place{File: text, Line: 1, Column: 1}
		var err error
		if text, err = decodeText(l.file(e)); err != nil {
			at.Failf("%w", err)
		}
	}
	for line := range strings.Lines(text) {
		row := strings.Join(strings.Fields(line), "")
		for _, c := range row {
			if c != '#' && c != '.' {
				at.Failf("a picture is drawn with # and ., not %q", c)
			}
			values = append(values, map[rune]float64{'#': 1}[c])
		}
		if row != "" && len(row) != width {
			at.Failf("this line has %d cells, and %s has %d values", len(row), last.Name, width)
		}
		at = at.After(line)
	}
	if len(values) != l.Stopping.Cells {
		e.at.Failf("the picture has %d lines, and the space needs %d", len(values)/width, l.Stopping.Cells/width)
	}
	v := formula.Scalar(l.g.Table(graph.Particle, 1, values), 0)
	v.Truth = true
	return v
}
