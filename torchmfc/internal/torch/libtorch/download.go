package libtorch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// Tests shorten these.
var (
	idleTimeout    = 30 * time.Second // without a byte, after which a request is given up
	firstPause     = time.Second      // before the second try; each further one doubles it
	progressPeriod = 5 * time.Second
)

// maxTries is how many requests in a row may bring nothing new.
const maxTries = 5

// errNetwork marks a failure that a later try may not have.
var errNetwork = errors.New("the download failed")

// transfer downloads one address into a file, which may hold its beginning already.
type transfer struct {
	address *url.URL
	file    *os.File
	log     io.Writer

	arrived, size atomic.Int64 // in bytes; the size is 0 while it is unknown
	final         *url.URL     // the address after redirects
	validator     string       // the ETag or the date of the file whose beginning has arrived
}

// run completes the file. After a failure it asks for the rest, for as long as that brings more.
func (t *transfer) run(ctx context.Context) error {
	defer showProgress(t.log, t.progress)()
	most := int64(0)
	for tries, pause := 1, firstPause; ; tries, pause = tries+1, 2*pause {
		err := t.request(ctx)
		if !errors.Is(err, errNetwork) || ctx.Err() != nil {
			return err
		}
		if arrived := t.arrived.Load(); arrived > most {
			most, tries, pause = arrived, 1, firstPause
		} else if tries == maxTries {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

func (t *transfer) progress() string {
	if size := t.size.Load(); size > 0 {
		return fmt.Sprintf("%d of %d MB (%d%%)", t.arrived.Load()/1e6, size/1e6, 100*t.arrived.Load()/size)
	}
	return fmt.Sprintf("waiting for %s; %d MB so far", t.address.Host, t.arrived.Load()/1e6)
}

func (t *transfer) request(ctx context.Context) error {
	have, err := t.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	t.arrived.Store(have)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idle := time.AfterFunc(idleTimeout, func() { cancel(fmt.Errorf("nothing arrived for %v", idleTimeout)) })
	defer idle.Stop()
	failed := func(err error) error {
		return fmt.Errorf("%w: %s: %w", errNetwork, t.address.Redacted(), cmp.Or(context.Cause(ctx), err))
	}

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.address.String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept-Encoding", "identity") // A range counts the bytes as they are sent.
	if have > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", have))
		if t.validator != "" {
			request.Header.Set("If-Range", t.validator)
		}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return failed(err)
	}
	defer func() { _ = response.Body.Close() }()
	switch code := response.StatusCode; {
	case code == http.StatusPartialContent && strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", have)):
	case code == http.StatusOK: // The server has no ranges, or the file has changed.
		if have, err = 0, t.restart(); err != nil {
			return err
		}
		t.validator = cmp.Or(response.Header.Get("Last-Modified"), response.Header.Get("ETag"))
	case code == http.StatusPartialContent, code == http.StatusRequestedRangeNotSatisfiable:
		return cmp.Or(t.restart(), failed(errors.New(response.Status)))
	case code >= 500, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return failed(errors.New(response.Status))
	default:
		return fmt.Errorf("%s: %s", t.address.Redacted(), response.Status)
	}
	if t.final = response.Request.URL; response.ContentLength >= 0 {
		t.size.Store(have + response.ContentLength)
	}
	_, err = io.Copy(writerFunc(func(data []byte) (int, error) {
		idle.Stop() // A slow disk is no fault of the server's.
		defer idle.Reset(idleTimeout)
		t.arrived.Add(int64(len(data)))
		return t.file.Write(data)
	}), response.Body)
	if _, onDisk := errors.AsType[*fs.PathError](err); err != nil && !onDisk {
		return failed(err)
	}
	return err
}

func (t *transfer) restart() error {
	t.arrived.Store(0)
	_, err := t.file.Seek(0, io.SeekStart)
	return cmp.Or(err, t.file.Truncate(0))
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// showProgress logs a line now and then until stop is called. On a terminal each replaces the last.
func showProgress(log io.Writer, line func() string) (stop func()) {
	period, format, end := progressPeriod, "  %s\n", ""
	if file, ok := log.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		period, format, end = period/10, "\r  %s\x1b[K", "\r\x1b[K"
	}
	done := make(chan struct{})
	var shown sync.WaitGroup
	shown.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(period):
				fmt.Fprintf(log, format, line())
			}
		}
	})
	return func() {
		close(done)
		if shown.Wait(); end != "" {
			fmt.Fprint(log, end)
		}
	}
}
