package problem

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestContentsAreWrittenAsStoredIdentitiesExpect(t *testing.T) {
	for _, contents := range []map[string][]float64{{}, {"b.y": slices.Repeat([]float64{0.1, -3, 1e5, 1234567, 1e21, 1e-5}, 500), "a": {2}}} {
		var got strings.Builder
		if writeContents(&got, contents); got.String() != fmt.Sprintln(contents) {
			t.Errorf("got %s", got.String())
		}
	}
}
