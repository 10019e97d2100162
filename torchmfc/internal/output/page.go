package output

import "regexp"

// The kinds of HTML page. The pages of the first release do not say which kind they are.
var (
	Report     = Kind{"a report", regexp.MustCompile(`^(?s:.{0,200})<meta name="generator" content="torchmfc( report)?">`)}
	Comparison = Kind{"a comparison", regexp.MustCompile(`^(?s:.{0,200})<meta name="generator" content="torchmfc( comparison)?">`)}
)
