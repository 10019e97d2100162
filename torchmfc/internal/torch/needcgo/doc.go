// Package needcgo makes a build without cgo fail with one readable message. The bridge imports it, and so
// is not compiled, with its dozens of undefined names.
package needcgo
