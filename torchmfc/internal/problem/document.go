package problem

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
)

// entry is one value of a TOML document, with its position. The zero entry is an absent one.
type entry struct {
	name  string
	value any // a float64, bool, string or []*entry; nil in a table
	table map[string]*entry

	key formula.Place // where its key stands
	at  formula.Place // where its value stands: in a string, the first character
	set bool          // a --set gave it
	// further says that the --set came after the source was saved, so a saved copy of its file may be stale.
	further bool

	choices []string // of a word; see [entry.only]
}

func (e *entry) present() bool { return e.value != nil || e.table != nil }

func (e *entry) path(name string) string {
	return strings.TrimPrefix(e.key.Key+"."+name, ".")
}

// child returns the entry under a key. An absent one stands at its table.
func (e *entry) child(name string) *entry {
	if c := e.table[name]; c != nil {
		return c
	}
	place := e.key
	place.Key = e.path(name)
	return &entry{name: name, key: place, at: place}
}

func (e *entry) names() []string { return slices.Sorted(maps.Keys(e.table)) }

// children returns the entries of a table that may be absent, sorted by name.
func (e *entry) children() []*entry {
	if e.value != nil {
		e.key.Failf("expected a table, such as [%s]", e.key.Key)
	}
	var all []*entry
	for _, name := range e.names() {
		all = append(all, e.table[name])
	}
	return all
}

// only fails if the table has a key that is not listed. It tells each entry its choices.
func (e *entry) only(keys []Key) *entry {
	names := keyNames(keys)
	for _, c := range e.children() {
		i := slices.Index(names, c.name)
		if i < 0 {
			c.key.Failf("unknown key %q%s", c.name, formula.Hint(c.name, names))
		}
		c.choices = keys[i].Choices
	}
	return e
}

func (e *entry) required() *entry {
	if !e.present() {
		e.key.Failf("this key is missing")
	}
	return e
}

// text returns a string, or "" if it is absent.
func (e *entry) text() string {
	s, ok := e.value.(string)
	if !ok && e.present() {
		e.at.Failf("expected text in quotes")
	}
	return s
}

// word returns one of its key's choices, or "" if it is absent.
func (e *entry) word() string {
	s := e.text()
	if e.present() && !slices.Contains(e.choices, s) {
		e.at.Failf("unknown value %q%s", s, formula.Hint(s, e.choices))
	}
	return s
}

func (e *entry) flag() bool {
	b, ok := e.value.(bool)
	if !ok && e.present() {
		e.at.Failf("expected true or false")
	}
	return b
}

// decodeText turns UTF-8, or UTF-16 with a byte-order mark, into text with Unix line ends.
func decodeText(data []byte) (string, error) {
	var text strings.Builder
	text.Grow(len(data))
	_, err := io.Copy(&text, transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	return strings.ReplaceAll(strings.ReplaceAll(text.String(), "\r\n", "\n"), "\r", "\n"), err
}

const maxLines = 10_000

func parseDocument(file string, data []byte) (root *entry, err error) {
	defer formula.Catch(nil, &err)
	place := formula.Place{File: file}
	if len(data) > maxProblemSize {
		place.Failf("a problem file may hold at most %d MiB; put data in CSV files", maxProblemSize>>20)
	}
	text, err := decodeText(data)
	if err != nil {
		place.Failf("%w", err)
	}
	// The decoder's time grows with the square of the keys in a table.
	if strings.Count(text, "\n") > maxLines {
		place.Failf("a problem file may have at most %d lines; put data in CSV files", maxLines)
	}
	document := map[string]any{}
	if err := toml.Unmarshal([]byte(text), &document); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			place.Line, place.Column = syntax.Position()
		}
		place.Failf("%s", explainSyntax(strings.TrimPrefix(err.Error(), "toml: "), text, place.Line))
	}
	root = newEntry("", document, place, 0)
	(&locator{text: text, place: formula.Place{File: file, Line: 1, Column: 1}}).document(root)
	return root, nil
}

// bareUnicode matches a key or a table's name, outside quotes, with a letter that TOML takes only inside them.
var bareUnicode = regexp.MustCompile(`^[^"'=#]*?(\w*[^\PL\w][\pL\w]*)`)

// explainSyntax adds the remedy to the commonest syntax errors. It replaces a message that would
// show the first byte of a character as another character.
func explainSyntax(message, text string, number int) string {
	lines := strings.Split(text, "\n")
	if number < 1 || number > len(lines) {
		return message
	}
	line := lines[number-1]
	_, value, assigns := strings.Cut(line, "=")
	switch key := bareUnicode.FindStringSubmatch(line); {
	case key != nil:
		return fmt.Sprintf("TOML takes this key only in quotes: write %q here, and %[1]s in formulas", key[1])
	case strings.ContainsAny(value, "“”‘’"):
		return `use straight quotes (")`
	case strings.ContainsRune(line, '\u00a0'):
		return "this line has a no-break space; type a plain one"
	case strings.Contains(value, "−") && !strings.ContainsAny(value, `"'`):
		return "this line has a typographic minus; type -"
	case strings.Contains(message, "already"):
		return message
	case strings.Contains(value, `\`):
		return message + "; write a path with / and a formula without backslashes"
	case assigns && !strings.ContainsAny(value, `"'`):
		return message + "; a formula or a word goes in quotes, and a number is written like 0.5"
	}
	return message
}

func newEntry(name string, value any, place formula.Place, depth int) *entry {
	const maxDepth = 8
	if depth > maxDepth {
		place.Failf("tables and lists are nested more than %d deep", maxDepth)
	}
	e := &entry{name: name, key: place, at: place}
	switch v := value.(type) {
	case map[string]any:
		e.table = map[string]*entry{}
		for key, item := range v {
			place.Key = e.path(key)
			e.table[key] = newEntry(key, item, place, depth+1)
		}
	case []any:
		items := make([]*entry, len(v))
		for i, item := range v {
			items[i] = newEntry(name, item, place, depth+1)
		}
		e.value = items
	case int64:
		e.value = float64(v)
	default:
		e.value = v
	}
	return e
}

// locator gives entries their positions, which the decoder does not keep. It only moves forward.
type locator struct {
	text   string
	offset int
	place  formula.Place
}

func (l *locator) seek(offset int, e *entry) formula.Place {
	if offset > l.offset {
		l.place, l.offset = l.place.After(l.text[l.offset:offset]), offset
	}
	l.place.Key = e.key.Key
	return l.place
}

func (l *locator) document(root *entry) {
	var parser unstable.Parser
	parser.Reset([]byte(l.text))
	for table := root; parser.NextExpression(); {
		if n := parser.Expression(); n.Kind == unstable.KeyValue {
			l.value(l.key(table, n), n.Value())
		} else {
			table = l.key(root, n)
		}
	}
}

func (l *locator) key(e *entry, n *unstable.Node) *entry {
	for parts := n.Key(); parts.Next(); {
		if e = e.child(string(parts.Node().Data)); e.key.Line == 0 {
			e.key = l.seek(int(parts.Node().Raw.Offset), e)
			e.at = e.key
		}
	}
	return e
}

func (l *locator) value(e *entry, n *unstable.Node) {
	offset := int(n.Raw.Offset)
	if n.Kind == unstable.String {
		for _, opening := range []string{"\"\"\"\n", "'''\n", `"""`, `'''`, `"`, `'`} {
			if strings.HasPrefix(l.text[offset:], opening) {
				offset += len(opening)
				break
			}
		}
	}
	if e.at = l.seek(offset, e); e.key.Line == 0 {
		e.key = e.at
	}
	items, _ := e.value.([]*entry)
	for i, children := 0, n.Children(); children.Next(); i++ {
		if child := children.Node(); child.Kind == unstable.KeyValue {
			l.value(l.key(e, child), child.Value())
		} else if i < len(items) {
			l.value(items[i], child)
		}
	}
}

// setPrefix starts the place of a --set, and the key in Source.Files of a file that one names.
const setPrefix = "--set "

// apply carries out one NAME=VALUE, and returns the new entry. A bare name is a parameter, and a dotted one any key.
func (e *entry) apply(assignment string) *entry {
	name, text, ok := strings.Cut(assignment, "=")
	name, text = strings.TrimSpace(name), strings.TrimSpace(text)
	place := formula.Place{File: setPrefix + name}
	if !ok || name == "" || text == "" {
		formula.Place{File: setPrefix + assignment}.Failf("expected NAME=VALUE")
	}
	path := strings.Split(name, ".")
	if len(path) == 1 {
		path = []string{"params", name}
	}
	// Where the format fixes the keys, loading checks a new one. A user's own name must exist.
	fixed := func(depth int) bool {
		return slices.Contains([]string{"time", "policy", "train", "init", "move"}, path[0]) ||
			path[0] == "cost" && depth < 2 ||
			slices.Contains([]string{"state", "control", "data"}, path[0]) && depth == 2
	}
	table := e
	for depth, key := range path {
		if table.value != nil {
			place.Failf("%s is not a table", strings.Join(path[:depth], "."))
		}
		if !table.child(key).present() && !fixed(depth) {
			if key == "params" && depth == 0 {
				place.Failf("the problem has no parameters")
			}
			place.Failf("unknown name %q%s", key, setHint(e, table, key))
		}
		if depth == len(path)-1 {
			table.table[key] = setEntry(key, text, place, table.table[key])
		} else if table.table[key] == nil {
			table.table[key] = &entry{name: key, table: map[string]*entry{}, key: place, at: place}
		}
		table = table.table[key]
	}
	return table
}

func setHint(root, table *entry, key string) string {
	if key == "T" {
		key = "horizon"
	}
	for _, section := range []string{"time", "let", "train"} {
		if root.child(section).child(key).present() {
			return fmt.Sprintf("; did you mean %q?", section+"."+key)
		}
	}
	return formula.Hint(key, table.names())
}

// setEntry reads text as a TOML value, or else as a formula.
func setEntry(name, text string, place formula.Place, old *entry) *entry {
	var document map[string]any
	if toml.Unmarshal([]byte("value = "+text), &document) != nil || len(document) != 1 {
		document = map[string]any{"value": text}
	}
	e := newEntry(name, document["value"], place, 0)
	if e.set = true; old != nil {
		e.key = old.key // a coordinate keeps its rank in [space]
	}
	return e
}
