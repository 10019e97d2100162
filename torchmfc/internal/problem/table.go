package problem

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
)

// Table is a CSV file with at least one row.
type Table struct {
	// Header holds the names of the columns. It is nil in a file that has none.
	Header []string

	name       string
	separator  rune
	width      int
	headerLine int
	confirmed  bool     // a row of numbers fits under the header
	above      []record // the lines above the header
	rows       []storedRow
	// The cells of the rows stand back to back in text. Cell i is text[bounds[i]:bounds[i+1]].
	// A string and a slice for each would take many times the file's size.
	text   string
	bounds []uint32
	// blankLine is the first empty line between the rows, or 0. In a file of one column it is a blank cell.
	blankLine int

	decimal string // the decimal mark, if the user gave it
	remedy  string // how the user can settle a number that is in doubt
	format1 bool   // the file is from a run of format 1, in which it passed the checks of its day
}

type record struct {
	line  int
	cells []string // trimmed, and without the empty ones at the end
}

// storedRow is a row as its line, and the indices of its cells.
type storedRow struct{ line, first, count uint32 }

// cellAt returns a cell of a row. It is empty beyond the row's end.
func (t *Table) cellAt(row, column int) string {
	r := t.rows[row]
	if column >= int(r.count) {
		return ""
	}
	i := int(r.first) + column
	return t.text[t.bounds[i]:t.bounds[i+1]]
}

func (t *Table) record(row int) record {
	r := record{int(t.rows[row].line), make([]string, t.rows[row].count)}
	for i := range r.cells {
		r.cells[i] = t.cellAt(row, i)
	}
	return r
}

// headLines is how many lines at the top of a file decide its separator and its header.
const headLines = 1000

// ReadTable reads CSV as programs and spreadsheets save it: separated by commas, semicolons or
// tabs, with a decimal point or comma, and with blank rows, # comments and titles above the header.
// The name is for messages.
func ReadTable(name string, data []byte) (*Table, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, fault.Input.Errorf("%s: %w", name, err)
	}
	if strings.ContainsRune(text, 0) {
		return nil, fault.Input.Errorf("%s is not a text file; save it as CSV in UTF-8", name)
	}
	var t *Table
	for _, separator := range ",;\t" {
		c := &Table{name: name, separator: separator, remedy: "save the file with commas between the cells, a decimal point and no thousands separators"}
		if c.findHeader(text); t == nil || c.splitsBetterThan(t) {
			t = c
		}
	}
	if err := t.readRows(text); err != nil {
		return nil, err
	}
	if last := len(t.rows) - 1; last > 0 && slices.ContainsFunc(t.record(last).cells, summary.MatchString) {
		return nil, t.errorAt(last, "the last row looks like a summary of the others; remove it")
	}
	return t, nil
}

// splitsBetterThan compares two separators by the top of the file. The right one gives the widest header that
// has a row of numbers under it. If all else is equal, commas beside semicolons or tabs are part of the cells.
func (t *Table) splitsBetterThan(earlier *Table) bool {
	switch {
	case t.width < 2:
		return false
	case earlier.confirmed && earlier.width > 1:
		return t.confirmed && t.width >= earlier.width
	}
	return t.confirmed || t.Header == nil || t.width > earlier.width
}

// records yields the lines that hold something. It ends after an error. A record's slice of cells is valid until the next one.
func (t *Table) records(text string) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		r := csv.NewReader(strings.NewReader(text))
		r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = t.separator, -1, t.separator != '\t'
		r.ReuseRecord = true
		for {
			cells, err := r.Read()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(record{}, fault.Input.Errorf("%s: %w", t.name, err))
				}
				return
			}
			line, _ := r.FieldPos(0)
			if cells = trimCells(cells); len(cells) > 0 && !yield(record{line, cells}, nil) {
				return
			}
		}
	}
}

// findHeader takes as the header the last line of text above the first row of numbers that fits under it.
// A wider line with a number in it is a title if a header follows, and otherwise a faulty row.
func (t *Table) findHeader(text string) {
	var head []record
	for row, err := range t.records(text) {
		if err != nil || len(head) == headLines { // readRows reports the error
			break
		}
		row.cells = slices.Clone(row.cells)
		numbers, fits := hasNumber(row), len(row.cells) <= len(t.Header)
		if numbers && fits && !isComment(row) {
			t.confirmed = true
			break
		}
		// A line with a date and no number is a row whose values are missing, unless a header follows.
		if !numbers && !dated.MatchString(row.cells[0]) && (!fits || !slices.ContainsFunc(row.cells, dated.MatchString)) {
			t.Header, t.headerLine, t.above, t.width = row.cells, row.line, head, len(row.cells)
		} else if t.Header == nil && !isComment(row) {
			t.width = max(t.width, len(row.cells))
		}
		head = append(head, row)
	}
	if t.Header != nil {
		t.Header[0] = strings.TrimSpace(strings.TrimPrefix(t.Header[0], "#")) // as numpy writes it
	}
}

func (t *Table) readRows(text string) error {
	var cells strings.Builder
	cells.Grow(len(text))
	lines := strings.Count(text, "\n") + 1
	t.rows, t.bounds = make([]storedRow, 0, lines), make([]uint32, 1, 1+lines+strings.Count(text, string(t.separator)))
	previous := t.headerLine
	for row, err := range t.records(text) {
		if err != nil {
			return err
		}
		if row.line <= t.headerLine {
			continue
		}
		if row.line > previous+1 && t.blankLine == 0 {
			t.blankLine = previous + 1
		}
		if previous = row.line; isComment(row) {
			continue
		}
		if t.Header != nil && len(row.cells) > t.width {
			return t.widthError(row)
		}
		t.rows = append(t.rows, storedRow{uint32(row.line), uint32(len(t.bounds) - 1), uint32(len(row.cells))})
		for _, cell := range row.cells {
			cells.WriteString(cell)
			t.bounds = append(t.bounds, uint32(cells.Len()))
		}
	}
	t.text = cells.String()
	if t.blankLine == 0 && strings.HasSuffix(strings.TrimSpace(text), "\n\"\"") { // as pandas writes a missing value
		t.blankLine = previous + 1
	}
	if len(t.rows) == 0 {
		return t.noHeader()
	}
	return nil
}

func (t *Table) noHeader() error {
	return fault.Input.Errorf("%s: expected a line of column names, none of them a number, and then rows of numbers", t.name)
}

func (t *Table) widthError(row record) error {
	for _, names := range t.above {
		if len(names.cells) >= len(row.cells) && !hasNumber(names) {
			return t.extraHeaders(names)
		}
	}
	if !slices.ContainsFunc(row.cells, func(cell string) bool { return !isBlank(cell) }) {
		return t.extraHeaders(row)
	}
	return fault.Input.Errorf("%s:%d: this row has %d cells and the header %d", t.name, row.line, len(row.cells), t.width)
}

// extraHeaders explains a file in which the names seem to be on another line than the one taken for the header.
func (t *Table) extraHeaders(names record) error {
	if names.line > t.headerLine {
		return fault.Input.Errorf("%s:%d: the file has extra header lines; if this line has the column names, remove the lines above it", t.name, names.line)
	}
	return fault.Input.Errorf("%s:%d: the file has extra header lines: this one, %q, has no number; "+
		"keep the names on line %d, and remove the lines between them and the first row of numbers",
		t.name, t.headerLine, strings.Join(t.Header, string(t.separator)), names.line)
}

func trimCells(cells []string) []string {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// isComment tells a remark from a label such as #12 and from a spreadsheet's #N/A.
func isComment(row record) bool { return row.cells[0] == "#" || strings.HasPrefix(row.cells[0], "# ") }

var (
	summary = regexp.MustCompile(`(?i)^(grand )?(totals?|sum|mean|average):?$`)
	// dated matches a cell that begins with a date or a time of day.
	dated = regexp.MustCompile(`^(\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d\d?:\d\d|\pL{3} \d\d?, \d{4})`)
)

func hasNumber(row record) bool {
	return slices.ContainsFunc(row.cells, func(cell string) bool { return plainNumber.MatchString(cell) || groupedMarks(cell) != marks{} })
}

// Rows returns the number of rows below the header.
func (t *Table) Rows() int { return len(t.rows) }

// findColumns returns the columns with that name. An exact match goes before one in another letter case.
func findColumns(header []string, name string) (columns []int) {
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		for i, h := range header {
			if same(h, name) {
				columns = append(columns, i)
			}
		}
		if columns != nil {
			break
		}
	}
	return columns
}

// Has reports whether a column has that name, in any letter case.
func (t *Table) Has(name string) bool { return findColumns(t.Header, name) != nil }

func (t *Table) errorAt(row int, format string, args ...any) error {
	return fault.Input.Errorf("%s:%d: %s", t.name, t.rows[row].line, fmt.Sprintf(format, args...))
}

// named returns the column with that name.
func (t *Table) named(name string) (*tableColumn, error) {
	switch columns := findColumns(t.Header, name); {
	case len(columns) == 1:
		return &tableColumn{Table: t, index: columns[0], label: name}, nil
	case len(columns) > 1:
		return nil, fault.Input.Errorf("%s has %d columns named %q", t.name, len(columns), name)
	case t.Header == nil:
		return nil, t.noHeader()
	}
	head := slices.Clone(t.above)
	for row := range min(len(t.rows), headLines) {
		head = append(head, t.record(row))
	}
	for _, row := range head {
		if findColumns(row.cells, name) != nil && !hasNumber(row) {
			return nil, t.extraHeaders(row)
		}
	}
	if strings.ContainsRune(strings.Join(t.Header, ""), utf8.RuneError) {
		return nil, fault.Input.Errorf("%s is not UTF-8, and no name that can be read in it is %q; save it as CSV in UTF-8", t.name, name)
	}
	return nil, fault.Input.Errorf("%s has no column %q%s", t.name, name, formula.Hint(name, t.Header))
}

// numbered returns the column at a position, counted from 1.
func (t *Table) numbered(position int) (*tableColumn, error) {
	if position > t.width {
		return nil, fault.Input.Errorf("%s has only %d columns", t.name, t.width)
	}
	// With no name to confirm the header, it may be a faulty row, and the lines above it data.
	if i := slices.IndexFunc(t.above, func(row record) bool { return hasNumber(row) && !isComment(row) }); i >= 0 {
		return nil, fault.Input.Errorf("%s:%d: this line has no number, and line %d has; remove this line, or if it has the column names the extra header lines above it",
			t.name, t.headerLine, t.above[i].line)
	}
	return &tableColumn{Table: t, index: position - 1, label: position}, nil
}

// Column returns the numbers of a column. It refuses a blank cell, text, and a number that could be read in two ways.
func (t *Table) Column(name string) ([]float64, error) {
	c, err := t.named(name)
	if err != nil {
		return nil, err
	}
	if t.width == 1 && t.blankLine != 0 && !t.format1 {
		return nil, fault.Input.Errorf("%s:%d: column %q is blank; fill in the line or remove it", t.name, t.blankLine, name)
	}
	return c.numbers()
}
