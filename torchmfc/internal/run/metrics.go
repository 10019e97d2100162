package run

import (
	"bytes"
	"encoding/csv"
	"errors"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

var metricsHeader = []string{"iteration", "stage", "loss", "validation", "learning_rate", "gradient_norm", "seconds"}

func formatMetric(m result.Metric) []string {
	format := func(v float64) string { return strconv.FormatFloat(v, 'g', -1, 32) }
	validation := ""
	if m.Validated {
		validation = format(m.Validation)
	}
	return []string{
		strconv.Itoa(m.Iteration), m.Stage, format(m.Loss), validation,
		format(m.Rate), format(m.GradientNorm), strconv.FormatFloat(m.Seconds, 'f', 3, 64),
	}
}

func parseMetric(record []string) (m result.Metric, err error) {
	if len(record) != len(metricsHeader) {
		return m, csv.ErrFieldCount
	}
	parse := func(text string) float64 {
		v, failure := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		if failure != nil {
			return math.NaN() // a spreadsheet turns +Inf into an error value
		}
		return v
	}
	m = result.Metric{Stage: record[1], Loss: parse(record[2]), Validated: record[3] != ""}
	if m.Validated {
		m.Validation = parse(record[3])
	}
	m.Rate, m.GradientNorm, m.Seconds = parse(record[4]), parse(record[5]), parse(record[6])
	iteration := parse(record[0])
	if m.Iteration = int(iteration); float64(m.Iteration) != iteration {
		return m, strconv.ErrSyntax
	}
	return m, nil
}

var delimiter = regexp.MustCompile(`(?i)iteration[" ]*([,;\t])|([,;\t])[" ]*iteration`)

// decodeMetrics returns the rows that it can read, in the order of their iterations. It accepts the
// file as a spreadsheet saves it: with semicolons and decimal commas, sorted, or with more columns.
func decodeMetrics(text []byte) (rows []result.Metric) {
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // what cannot be decoded has no rows
	match := delimiter.FindSubmatch(text)
	if match == nil {
		return nil
	}
	table := csv.NewReader(strings.NewReader(strings.ReplaceAll(string(text), "\r", "\n")))
	table.Comma, table.FieldsPerRecord, table.LazyQuotes = rune(slices.Concat(match[1], match[2])[0]), -1, true
	var header []string
	for line, err := table.Read(); err == nil; line, err = table.Read() {
		if !slices.Contains(header, metricsHeader[0]) {
			header = nil
			for _, name := range line {
				header = append(header, strings.ToLower(strings.TrimSpace(name)))
			}
			continue
		}
		var record []string
		for _, name := range metricsHeader {
			if column := slices.Index(header, name); column >= 0 && column < len(line) {
				record = append(record, strings.TrimSpace(line[column]))
			}
		}
		if m, err := parseMetric(record); err == nil {
			rows = append(rows, m)
		}
	}
	slices.SortStableFunc(rows, func(a, b result.Metric) int { return a.Iteration - b.Iteration })
	return slices.CompactFunc(rows, func(a, b result.Metric) bool { return a.Iteration == b.Iteration })
}

func (f Folder) readMetrics() ([]byte, error) {
	text, err := os.ReadFile(f.Path(metricsFile))
	if missing(err) {
		return nil, nil
	}
	return text, fault.Storage.Wrap(err)
}

// Metrics reads the rows written so far.
func (f Folder) Metrics() ([]result.Metric, error) {
	text, err := f.readMetrics()
	return decodeMetrics(text), err
}

// metricsLog keeps the whole file in memory, to restore it if another program saves over it during training.
type metricsLog struct {
	text    bytes.Buffer
	rows    *csv.Writer // into text, so it cannot fail
	written int         // the bytes of text that are in the file
	flushed time.Time
}

func newMetricsLog(rows []result.Metric) *metricsLog {
	log := &metricsLog{}
	log.rows = csv.NewWriter(&log.text)
	_ = log.rows.Write(metricsHeader)
	for _, m := range rows {
		_ = log.rows.Write(formatMetric(m))
	}
	log.rows.Flush()
	return log
}

// OpenMetrics prepares to record the iterations after the given one, and drops any such rows that
// an earlier writer left.
func (w *Writer) OpenMetrics(iteration int) error {
	return w.do(func() error {
		text, err := w.readMetrics()
		if err != nil {
			return err
		}
		rows := decodeMetrics(text)
		// A writer that was killed leaves its own format, except that the last line may be cut short.
		whole := text[:bytes.LastIndexByte(text, '\n')+1]
		own := newMetricsLog(rows).text.Bytes()
		edited := !bytes.HasPrefix(own, whole) || len(whole) == 0 && !bytes.HasPrefix(own, text)
		w.metrics = newMetricsLog(slices.DeleteFunc(rows, func(m result.Metric) bool { return m.Iteration > iteration }))
		return w.rewriteMetrics(edited)
	})
}

// rewriteMetrics writes the whole log. A file that another program has edited is kept under another name.
func (w *Writer) rewriteMetrics(edited bool) error {
	if edited {
		kept, err := w.setAside(metricsFile)
		if err != nil {
			return err
		}
		w.log.Warn().Msgf("another program has changed %s; it is written again, and the changed file is now %s", metricsFile, kept)
	}
	w.metrics.written = w.metrics.text.Len()
	return output.Replace(w.Path(metricsFile), output.Bytes(w.metrics.text.Bytes()))
}

// Record adds a row. Readers see it within about a second. Rows that are newer than the last
// checkpoint may never reach the file, since a resumed run computes them again.
func (w *Writer) Record(m result.Metric) error {
	if _ = w.metrics.rows.Write(formatMetric(m)); time.Since(w.metrics.flushed) < time.Second {
		return nil
	}
	return w.do(func() error { return w.flushMetrics(false) })
}

// flushMetrics appends the new rows to the file and, if durable, waits until they are on the disk.
func (w *Writer) flushMetrics(durable bool) error {
	log := w.metrics
	log.rows.Flush()
	log.flushed = time.Now()
	if info, err := os.Stat(w.Path(metricsFile)); err != nil || info.Size() != int64(log.written) {
		return w.rewriteMetrics(err == nil)
	}
	file, err := os.OpenFile(w.Path(metricsFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return fault.Storage.Wrap(err)
	}
	n, err := file.Write(log.text.Bytes()[log.written:])
	if log.written += n; err == nil && durable {
		err = file.Sync()
	}
	return fault.Storage.Wrap(errors.Join(err, file.Close()))
}
