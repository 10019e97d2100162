package chart

import (
	"bytes"
	"fmt"

	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Area is a part of a figure, in shares of the figure's size from its top left corner.
type Area struct{ Left, Top, Width, Height float64 }

// SVG returns the figure, on a clear background, and the area inside its first panel's axes.
func (f Figure) SVG() ([]byte, Area, error) {
	width, height := f.size()
	canvas := &svgCanvas{Canvas: vgsvg.New(width, height)}
	inside := f.draw(draw.New(canvas))
	size := inside.Size()
	svg, err := canvas.bytes()
	return svg, Area{
		Left: float64(inside.Min.X / width), Top: float64(1 - inside.Max.Y/height),
		Width: float64(size.X / width), Height: float64(size.Y / height),
	}, err
}

// svgCanvas records the width that the layout assumed for each text.
type svgCanvas struct {
	*vgsvg.Canvas
	widths []vg.Length
}

func (c *svgCanvas) FillString(face font.Face, at vg.Point, text string) {
	c.widths = append(c.widths, face.Width(text))
	c.Canvas.FillString(face, at, text)
}

// bytes returns the SVG with two attributes that gonum does not write: textLength, so that a text keeps its
// width in any font, and preserveAspectRatio, so that an image fills its rectangle. Searching for the
// tags is safe, since labels are escaped.
func (c *svgCanvas) bytes() ([]byte, error) {
	var plain bytes.Buffer
	if _, err := c.WriteTo(&plain); err != nil {
		return nil, err
	}
	parts := bytes.Split(bytes.ReplaceAll(plain.Bytes(), []byte("<image "), []byte(`<image preserveAspectRatio="none" `)), []byte("<text "))
	svg := bytes.Clone(parts[0])
	for i, width := range c.widths {
		svg = fmt.Appendf(svg, `<text textLength="%.2f" lengthAdjust="spacingAndGlyphs" %s`, width, parts[i+1])
	}
	return bytes.ReplaceAll(svg, []byte("font-family:Liberation Sans;"), []byte("font-family:Liberation Sans,Arial,sans-serif;")), nil
}
