//go:build !cgo

package needcgo

const _ int = "torchmfc needs cgo: install gcc and g++, and build on Linux with CGO_ENABLED=1"
