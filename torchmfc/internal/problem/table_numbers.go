package problem

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// tableColumn reads the cells of one column.
type tableColumn struct {
	*Table
	index int
	label any // the name or the position, for messages

	known *marks // what the file shows of its marks, once a number in doubt has asked
}

func (c *tableColumn) String() string { return fmt.Sprintf("column %#v", c.label) }

func (c *tableColumn) cell(row int) string { return c.cellAt(row, c.index) }

// isBlank reports whether a cell stands for a missing value, as "", "-", "." and "N/A" do.
func isBlank(cell string) bool { return !strings.ContainsAny(cell, "0123456789") }

var (
	plainNumber = regexp.MustCompile(`^[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$`)
	// groupedNumber captures a number's thousands separator, and its decimal mark if it has one.
	groupedNumber = regexp.MustCompile(`^[-+−]?[1-9]\d{0,2}(?:([.,'’ \x{a0}\x{202f}])\d{3})+(?:([.,])\d+)?$`)
)

// marks are the two signs with which a number is written. Either may be unknown.
type marks struct{ decimal, thousands string }

var otherMark = map[string]string{".": ",", ",": "."}

// inDoubt returns the mark of a number such as 1,234 or 11.843, which may be of either kind, and "" for any other cell.
func inDoubt(cell string) string {
	if i := len(cell) - 4; i < 1 || cell[i] != '.' && cell[i] != ',' {
		return ""
	}
	cell = strings.TrimLeft(cell, "-+−")
	i := len(cell) - 4
	if i < 1 || i > 3 || cell[0] == '0' || !allDigits(cell[:i]) || !allDigits(cell[i+1:]) {
		return ""
	}
	return cell[i : i+1]
}

func allDigits(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// groupedMarks returns the marks of a number that surely has thousands separators, such as 46.617,25.
func groupedMarks(cell string) marks {
	m := groupedNumber.FindStringSubmatch(cell)
	if m == nil || m[1] == m[2] || inDoubt(cell) != "" {
		return marks{}
	}
	if m[2] == "" {
		m[2] = otherMark[m[1]]
	}
	if m[2] != "" && strings.Count(cell, m[2]) > 1 {
		return marks{}
	}
	return marks{m[2], m[1]}
}

// shownMarks returns the marks that a cell shows beyond doubt.
func shownMarks(cell string) marks {
	i := strings.IndexAny(cell, ".,")
	switch {
	case i < 0 || inDoubt(cell) != "":
		return marks{}
	case plainNumber.MatchString(cell):
		return marks{decimal: cell[i : i+1]}
	}
	return groupedMarks(cell)
}

// firstMarks returns the first marks in the table that are wanted.
func (t *Table) firstMarks(wanted func(marks) bool) marks {
	for row, stored := range t.rows {
		for column := range int(stored.count) {
			if m := shownMarks(t.cellAt(row, column)); m.decimal != "" && wanted(m) {
				return m
			}
		}
	}
	return marks{}
}

// isDecimal says whether the mark in a number such as 1,234 is the decimal mark or else the thousands
// separator, if that is sure. Other numbers in the column tell, or else those in the rest of the file.
func (c *tableColumn) isDecimal(mark string) (decimal, sure bool) {
	if c.decimal != "" || c.format1 {
		return c.decimal != otherMark[mark], true
	}
	if c.known == nil {
		var m marks
		for row := 0; row < len(c.rows) && m.decimal == ""; row++ {
			m = shownMarks(c.cell(row))
		}
		if m.decimal == "" {
			m = c.firstMarks(func(marks) bool { return true })
		}
		if m.decimal == "" { // Semicolons are used where the comma is the decimal mark.
			m.decimal = map[bool]string{true: ",", false: "."}[c.separator == ';']
		}
		c.known = &m
	}
	if mark != c.known.decimal && mark != c.known.thousands {
		c.known.thousands = c.firstMarks(func(m marks) bool { return m.thousands == mark }).thousands
	}
	return mark == c.known.decimal, mark == c.known.decimal || mark == c.known.thousands
}

// number returns the number in a row.
func (c *tableColumn) number(row int) (float64, error) {
	cell := c.cell(row)
	text := cell
	if mark := inDoubt(cell); mark != "" {
		decimal, sure := c.isDecimal(mark)
		if !sure {
			return 0, c.errorAt(row, "%q in %v may have a decimal mark or a thousands separator; %s", cell, c, c.remedy)
		}
		if !decimal {
			text = strings.Replace(cell, mark, "", 1)
		}
	} else if c.decimal != "" && shownMarks(cell).decimal == otherMark[c.decimal] {
		return 0, c.errorAt(row, "%v holds %q, but decimal is %q", c, cell, c.decimal)
	}
	value, ok := parsePlain(text)
	if !ok {
		if m := groupedMarks(cell); m.thousands != "" {
			value, ok = parsePlain(strings.ReplaceAll(cell, m.thousands, ""))
		}
	}
	switch {
	case ok:
		return value, nil
	case cell == "":
		return 0, c.errorAt(row, "%v is blank", c)
	case strings.ContainsRune(cell, utf8.RuneError):
		return 0, c.errorAt(row, "%v holds %q, which is not UTF-8; save the file as CSV in UTF-8", c, cell)
	}
	return 0, c.errorAt(row, "%v holds %q, which is not a plain number", c, cell)
}

// parsePlain reads a number that plainNumber matches, in a fraction of that pattern's time.
func parsePlain(text string) (float64, bool) {
	text = strings.Replace(strings.Replace(text, ",", ".", 1), "−", "-", 1)
	value, err := strconv.ParseFloat(text, 64)
	// ParseFloat also takes Inf, NaN, hexadecimal and underscores.
	return value, err == nil && !strings.ContainsFunc(text, func(r rune) bool { return r > '9' && r != 'e' && r != 'E' })
}

func (c *tableColumn) numbers() (values []float64, err error) {
	values = make([]float64, len(c.rows))
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = c.number(i)
	}
	return values, err
}
