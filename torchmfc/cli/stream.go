package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"strconv"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// question is one line of act --stream.
type question struct {
	Time   *float64 `json:"time"`
	Agents columns  `json:"agents"`
	// Population is absent, "typical", or columns.
	Population  json.RawMessage `json:"population"`
	Extrapolate bool            `json:"extrapolate"`
}

// columns may hold values of any type, as long as the policy does not read them.
type columns map[string][]cell

// cell is NaN for what is not a number, which acting refuses by row and column.
type cell float64

func (c *cell) UnmarshalJSON(text []byte) error {
	v, err := strconv.ParseFloat(string(text), 64)
	if *c = cell(v); err != nil {
		*c = cell(math.NaN())
	}
	return nil
}

func (c columns) numbers() torchmfc.Columns {
	table := torchmfc.Columns{}
	for name, cells := range c {
		table[name] = make([]float64, len(cells))
		for i, v := range cells {
			table[name][i] = float64(v)
		}
	}
	return table
}

// serve answers each line of in with a line of JSON: the outputs, or an error after which it goes on.
func (a *app) serve(ctx context.Context, r *torchmfc.Run, in io.Reader) error {
	lines, scanner := make(chan []byte), bufio.NewScanner(in)
	scanner.Buffer(nil, maxStatesSize)
	go func() { // so that a signal need not wait for a line
		defer close(lines)
		for scanner.Scan() {
			lines <- bytes.Clone(scanner.Bytes())
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case line, more := <-lines:
			if !more {
				return fault.Input.Wrap(scanner.Err())
			}
			actions, err := answer(ctx, r, line)
			var reply any = actions
			if err != nil {
				reply = map[string]any{"error": err.Error(), "exit_code": int(fault.Of(err))}
			}
			if err := a.printJSON(reply); err != nil {
				return err
			}
		}
	}
}

func answer(ctx context.Context, r *torchmfc.Run, line []byte) (torchmfc.Columns, error) {
	var q question
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&q); err != nil {
		return nil, fault.Input.Errorf(`expected a line such as {"time": 0.5, "agents": {"x": [1, 2]}}: %w`, err)
	} else if q.Time == nil && r.Problem().Endless() {
		q.Time = new(math.Inf(1))
	} else if q.Time == nil {
		return nil, fault.Input.Errorf(`the line has no "time"`)
	}
	population := torchmfc.Population{Typical: string(q.Population) == `"typical"`, Extrapolate: q.Extrapolate}
	if q.Population != nil && !population.Typical {
		var members columns
		if json.Unmarshal(q.Population, &members) != nil {
			return nil, fault.Input.Errorf(`the population must be "typical", or a list for each column`)
		} else if members != nil {
			population.Members = members.numbers()
		}
	}
	return r.ActIn(ctx, *q.Time, q.Agents.numbers(), population)
}
