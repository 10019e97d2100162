package report

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"image/color"
	"slices"
	"sync"

	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report/chart"
)

var (
	//go:embed page.html
	pageSource   string
	pageTemplate = template.Must(template.New("page").Parse(pageSource))

	//go:embed player.js
	player string
)

// page is a report or a comparison.
type page struct {
	Purpose     string // "report" or "comparison"
	Title, Lead string
	Tables      []table
	Figures     []figure
	Notes       []string
}

// table has a head unless it lists facts, as rows of a name and a value.
type table struct {
	Caption string
	Head    []string
	Rows    [][]string
}

func (t *table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

// figure is a section of a page. Name is that of its files.
type figure struct {
	chart.Figure
	Name, Title, Caption string
	Animations           []animation
}

// inRows lays the panels out across the page.
func (f figure) inRows(columns int, height chart.Length) figure {
	f.Columns, f.Width, f.Height = columns, chart.FullWidth, height
	return f
}

func patch(label string, c color.NRGBA) chart.Key {
	return chart.Key{Label: label, Style: chart.Style{Color: c}, Swatch: chart.Patch}
}

func ramp(label string, heat chart.Heat) chart.Key {
	return chart.Key{Label: fmt.Sprintf("%s, 0 to %.3g", label, heat.Top), Style: chart.Style{Color: heat.Color}, Swatch: chart.Ramp}
}

// first returns a copy of at most that many items, and a sentence for the caption if any are left out.
func first[T any](items []T, most int, what string) (shown []T, note string) {
	if len(items) > most {
		note = fmt.Sprintf(" Only the first %d of the %d %s are shown.", most, len(items), what)
	}
	return slices.Clone(items[:min(most, len(items))]), note
}

// drawn is a chart as the template shows it.
type drawn struct {
	SVG  template.HTML
	Area chart.Area
	Data any
}

func draw(f chart.Figure, data any) (svg []byte, d drawn, err error) {
	svg, d.Area, err = f.SVG()
	// The chart's own writer has escaped every label. Only the XML prolog is no HTML.
	d.SVG, d.Data = template.HTML(svg[max(bytes.Index(svg, []byte("<svg")), 0):]), data
	return svg, d, err
}

// write saves the page, and each figure as SVG and PNG in a folder named after the page. If one of
// the files may not be replaced, it writes none.
func (p page) write(ctx context.Context, to Destination, kind output.Kind) error {
	type section struct {
		figure
		Still   drawn
		Players []drawn
	}
	var files []output.File
	var contents [][]byte
	var sections []section
	// A PNG takes most of a figure's time, so they are all made side by side.
	pngs, failures := make([][]byte, len(p.Figures)), make([]error, len(p.Figures))
	var drawing sync.WaitGroup
	for i, f := range p.Figures {
		drawing.Go(func() { pngs[i], failures[i] = f.PNG() })
	}
	if drawing.Wait(); cmp.Or(failures...) != nil {
		return cmp.Or(failures...)
	}
	for i, f := range p.Figures {
		svg, still, err := draw(f.Figure, nil)
		if err != nil {
			return err
		}
		svgFile, pngFile := to.figure(f.Name)
		files, contents = append(files, svgFile, pngFile), append(contents, markSVG(svg), markPNG(pngs[i]))
		s := section{figure: f, Still: still}
		for _, a := range f.Animations {
			_, axes, err := draw(a.axes, a)
			if err != nil {
				return err
			}
			s.Players = append(s.Players, axes)
		}
		sections = append(sections, s)
	}
	var html bytes.Buffer
	if err := pageTemplate.Execute(&html, map[string]any{"Page": p, "Sections": sections, "Player": template.JS(player)}); err != nil {
		return err
	}
	files, contents = append(files, to.page(kind)), append(contents, html.Bytes())
	for _, file := range files {
		if err := file.Check(); err != nil {
			return err
		}
	}
	for i, file := range files {
		if err := file.WriteBytes(ctx, contents[i]); err != nil {
			return err
		}
	}
	return nil
}
