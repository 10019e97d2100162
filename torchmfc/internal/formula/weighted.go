package formula

// weighted makes the reductions in a function's result run over the active agents, in a problem in which agents may stop.
func (c call) weighted(v Value) Value {
	switch w := c.Weighting; {
	case w == nil:
	case c.name == "log": // it only rearranges the means of its argument
		w.Keep(v.Nodes...)
	default:
		if v.Nodes = w.Apply(v.Nodes...); w.Unweighted != nil {
			c.failf("%s cannot leave out the agents who have stopped, so a problem with cost.stop cannot use it", c.name)
		}
		if c.name == "quantile" {
			v.Uses |= ActiveQuantile
		}
	}
	return v
}
