package run

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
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
		v, failure := strconv.ParseFloat(text, 64)
		err = errors.Join(err, failure)
		return v
	}
	m = result.Metric{Iteration: int(parse(record[0])), Stage: record[1], Loss: parse(record[2]), Validated: record[3] != ""}
	if m.Validated {
		m.Validation = parse(record[3])
	}
	m.Rate, m.GradientNorm, m.Seconds = parse(record[4]), parse(record[5]), parse(record[6])
	return m, err
}

// scanMetrics calls visit on each row until it returns false or the rows end, as they do at one that
// a killed writer left unfinished. It returns the length in bytes of the header and the accepted rows.
func scanMetrics(r io.Reader, visit func(result.Metric) bool) (length int64, err error) {
	lines := bufio.NewReader(r)
	for {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			return length, nil
		} else if err != nil {
			return 0, err
		}
		record, _ := csv.NewReader(bytes.NewReader(line)).Read() // a broken line fails the checks below
		if length == 0 {
			if !slices.Equal(record, metricsHeader) {
				return 0, nil
			}
		} else if m, err := parseMetric(record); err != nil || !visit(m) {
			return length, nil
		}
		length += int64(len(line))
	}
}

// Metrics reads the rows written so far.
func (f Folder) Metrics() (rows []result.Metric, err error) {
	file, err := os.Open(f.Path(metricsFile))
	if missing(err) {
		return nil, nil
	} else if err != nil {
		return nil, fault.Storage.Wrap(err)
	}
	_, err = scanMetrics(file, func(m result.Metric) bool {
		rows = append(rows, m)
		return true
	})
	return rows, fault.Storage.Wrap(errors.Join(err, file.Close()))
}

type metricsLog struct {
	file    *os.File
	rows    *csv.Writer
	flushed time.Time
}

// OpenMetrics prepares to record the iterations after the given one, and drops any such rows that
// an earlier writer left.
func (w *Writer) OpenMetrics(iteration int) error {
	file, err := os.OpenFile(w.Path(metricsFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return fault.Storage.Wrap(err)
	}
	w.metrics = &metricsLog{file: file, rows: csv.NewWriter(file)}
	length, err := scanMetrics(file, func(m result.Metric) bool { return m.Iteration <= iteration })
	if err == nil {
		err = file.Truncate(length)
	}
	if err == nil && length == 0 {
		err = w.metrics.rows.Write(metricsHeader)
	}
	return fault.Storage.Wrap(err)
}

// Record adds a row. Readers see it within about a second.
func (w *Writer) Record(m result.Metric) error {
	log := w.metrics
	if err := log.rows.Write(formatMetric(m)); err != nil || time.Since(log.flushed) < time.Second {
		return fault.Storage.Wrap(err)
	}
	return log.flush()
}

func (log *metricsLog) flush() error {
	log.rows.Flush()
	log.flushed = time.Now()
	return fault.Storage.Wrap(log.rows.Error())
}

func (log *metricsLog) sync() error {
	if err := log.flush(); err != nil {
		return err
	}
	return fault.Storage.Wrap(log.file.Sync())
}

// close drops what is not flushed: those rows are newer than the last checkpoint, and will be redone.
func (log *metricsLog) close() error { return log.file.Close() }
