// Package chart draws figures of several panels, as SVG and as PNG. It knows nothing of mean fields.
// Values that are not finite are left out of every mark.
package chart

import (
	"bytes"
	"image/color"
	"image/png"
	"strings"
	"unicode"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// Length is a distance in points.
type Length = vg.Length

// FullWidth is the width of a figure that spans the page.
const FullWidth = 720

const (
	margin = 8
	pngDPI = 120
)

// Figure is a grid of panels with a legend above it, where it cannot cover any data.
type Figure struct {
	Panels  []Panel
	Columns int
	// Width is the figure's and Height each row's.
	Width, Height Length
	Legend        []Key
}

// Panel is one pair of axes. A panel with no marks leaves its place empty.
type Panel struct {
	Title string
	X, Y  Axis
	Marks []Mark
}

// PNG returns the figure on a white background.
func (f Figure) PNG() ([]byte, error) {
	canvas := vgimg.NewWith(vgimg.UseWH(f.size()), vgimg.UseDPI(pngDPI))
	f.draw(draw.New(canvas))
	var out bytes.Buffer
	err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&out, canvas.Image())
	return out.Bytes(), err
}

func (f Figure) rows() int { return (len(f.Panels) + f.Columns - 1) / f.Columns }

func (f Figure) size() (width, height vg.Length) {
	_, legend := f.placeKeys()
	return f.Width, legend + vg.Length(f.rows())*f.Height + 2*margin
}

func (f Figure) draw(c draw.Canvas) vg.Rectangle {
	places, legend := f.placeKeys()
	for i, key := range f.Legend {
		key.draw(c, vg.Point{X: places[i].X, Y: c.Max.Y - places[i].Y})
	}
	plots := make([][]*plot.Plot, f.rows())
	for row := range plots {
		plots[row] = make([]*plot.Plot, f.Columns)
	}
	for i, panel := range f.Panels {
		if len(panel.Marks) > 0 {
			plots[i/f.Columns][i%f.Columns] = panel.plot(f.Width/vg.Length(f.Columns), f.Height)
		}
	}
	canvases := plot.Align(plots, draw.Tiles{
		Rows: f.rows(), Cols: f.Columns, PadX: 2 * margin, PadY: margin,
		PadTop: legend + margin, PadBottom: margin / 2, PadLeft: margin / 2, PadRight: margin,
	}, c)
	for row := range plots {
		for column, p := range plots[row] {
			if p != nil {
				p.Draw(canvases[row][column])
			}
		}
	}
	return plots[0][0].DataCanvas(canvases[0][0]).Rectangle
}

func (panel Panel) plot(width, height vg.Length) *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	p.Title.TextStyle.Font, p.Title.TextStyle.Color, p.Title.Padding = labelFont, ink, 3
	p.Title.Text = fitted(panel.Title, width-2*margin)
	x, y := panel.axes()
	x.configure(&p.X, width-55, true)
	y.configure(&p.Y, height-50, false)
	p.Add(clipped(panel))
	return p
}

// clipped hides the marks' extents from gonum, which would widen the axes to them.
type clipped Panel

func (panel clipped) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	for _, m := range panel.Marks {
		m.draw(surface{c, x, y, p, panel.Y})
	}
}

var (
	labelFont = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}
	tickFont  = font.From(labelFont, 8.5)
	ink       = color.Gray{Y: 0x30}
	labels    = text.Style{Color: ink, Font: labelFont, YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
)

// fitted returns s as one printable line, cut in the middle if it is wider than width.
func fitted(s string, width vg.Length) string {
	letters := []rune(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, s))
	s = string(letters)
	for keep := min(len(letters)/2, 100); keep > 0 && labels.Width(s) > width; keep-- {
		s = string(letters[:keep]) + "…" + string(letters[len(letters)-keep+1:])
	}
	return s
}
