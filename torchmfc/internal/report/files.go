package report

import (
	"encoding/binary"
	"hash/crc32"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
)

// Destination is where a page goes. Force allows it and its figures to replace files that torchmfc did not write.
type Destination struct {
	Path  string
	Force bool
}

// Check refuses a name that does not end in .html, or that a file of another kind has.
func (d Destination) Check(kind output.Kind) error {
	if filepath.Ext(d.Path) != ".html" {
		return fault.Input.Errorf("%s: the name of a page ends in .html", d.Path)
	}
	return d.page(kind).Check()
}

func (d Destination) page(kind output.Kind) output.File {
	return output.File{Path: d.Path, Kind: kind, Force: d.Force}
}

// figureMark is a comment in every figure's file.
const figureMark = "A figure of a torchmfc page"

var (
	figureKind = output.Kind{Name: "a figure", Mark: regexp.MustCompile(figureMark)}
	// The figures of the first release have no comment. Their SVG is known by its writer and its list of fonts.
	unmarkedSVG = output.Kind{Name: "a figure", Mark: regexp.MustCompile(`(?s)Plotinum VG.*Liberation Sans,Arial,sans-serif;.*</svg>\s*$`)}
	anyPNG      = output.Kind{Name: "a figure", Mark: regexp.MustCompile(`^.PNG`)}
)

// figure returns the files of a figure, which for report.html lie in report-figures.
func (d Destination) figure(name string) (svg, png output.File) {
	stem := strings.TrimSuffix(d.Path, ".html") + "-figures/" + name
	svg, png = output.File{Path: stem + ".svg", Kind: figureKind, Force: d.Force}, output.File{Path: stem + ".png", Kind: figureKind, Force: d.Force}
	if !svg.Matches(svg.Path) && unmarkedSVG.Matches(svg.Path) {
		svg.Kind, png.Kind = unmarkedSVG, anyPNG
	}
	return svg, png
}

func markSVG(svg []byte) []byte { return slices.Concat(svg, []byte("<!-- "+figureMark+" -->\n")) }

// markPNG inserts a text chunk before the closing chunk, which has 12 bytes.
func markPNG(png []byte) []byte {
	chunk, end := []byte("tEXtComment\x00"+figureMark), len(png)-12
	length, sum := binary.BigEndian.AppendUint32(nil, uint32(len(chunk)-4)), binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(chunk))
	return slices.Concat(png[:end], length, chunk, sum, png[end:])
}
