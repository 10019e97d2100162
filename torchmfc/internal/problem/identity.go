package problem

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
)

// Identity is a hash of what decides the problem. Its name, description, [report], [train],
// comments, spacing, the order of its tables and the paths and styles of its data files do not count.
func (p *Problem) Identity() string { return p.identity }

func (l *loader) hash() string {
	h := sha256.New()
	fmt.Fprintf(h, "%v %v %v ", l.Kind, l.Steps, l.Params)
	writeContents(h, l.contents)
	if l.Control != nil {
		fmt.Fprintln(h, l.Control.Horizon)
		if l.Control.Discount != 0 {
			fmt.Fprintln(h, l.Control.Discount, l.Control.Endless)
		}
		if l.Control.Substeps > 1 {
			fmt.Fprintln(h, l.Control.Substeps)
		}
	} else {
		for _, c := range l.Stopping.Space {
			fmt.Fprintln(h, c.Name, c.Low, c.High)
		}
		for _, picture := range l.Stopping.Pictures {
			fmt.Fprintln(h, picture.Name, picture.Value.Values)
		}
	}
	for _, section := range []string{"noise", "common_noise", "let", "state", "control", "cost", "policy", "init", "move", "constraint"} {
		if e := l.root.child(section); len(e.table) > 0 {
			writeCanonical(h, e)
		}
	}
	return hex.EncodeToString(h.Sum(nil))
}

// writeContents writes what fmt.Fprintln would, which stored identities rest on, without holding it all in memory.
func writeContents(w io.Writer, contents map[string][]float64) {
	fmt.Fprint(w, "map[")
	for i, name := range slices.Sorted(maps.Keys(contents)) {
		text := fmt.Appendf(nil, "%s%s:[", strings.Repeat(" ", min(i, 1)), name)
		for j, v := range contents[name] {
			if j > 0 {
				text = append(text, ' ')
			}
			if text = strconv.AppendFloat(text, v, 'g', -1, 64); len(text) > 1<<12 {
				fmt.Fprintf(w, "%s", text)
				text = text[:0]
			}
		}
		fmt.Fprintf(w, "%s]", text)
	}
	fmt.Fprintln(w, "]")
}

func writeCanonical(w io.Writer, e *entry) {
	fmt.Fprintf(w, "%q(", e.name)
	switch v := e.value.(type) {
	case nil:
		for _, child := range e.children() {
			writeCanonical(w, child)
		}
	case []*entry:
		for _, item := range v {
			writeCanonical(w, item)
		}
	default:
		fmt.Fprintf(w, "%q", formula.Canonical(fmt.Sprint(v)))
	}
	fmt.Fprint(w, ")")
}
