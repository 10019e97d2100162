package formula

import (
	"errors"
	"regexp"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"
)

// Formula is a parsed formula.
type Formula struct {
	At   Place // where its first character stands
	text string
	root ast.Node
}

// traps are spellings that the parser would read as something else, or refuse without saying why.
var traps = []struct {
	pattern *regexp.Regexp // its group marks the place
	message string
}{
	{regexp.MustCompile(`(//|/\*|#)`), "%q is not an operator, and a formula has no comments"},
	{regexp.MustCompile(`(?:^|[^|])(\|)(?:$|[^|])`), "%q is not an operator; write abs(x), norm(x) or a or b"},
	{regexp.MustCompile(`(?:^|[^=!<>])(=)(?:$|[^=])`), "%q is not an operator; compare with ==, <= or >="},
	{regexp.MustCompile(`([−–—‐‑])`), "%[1]q (%+[1]q) is a typographic minus; type -"},
	{regexp.MustCompile(`([×·⋅∗])`), "%[1]q (%+[1]q) is a typographic product; type *"},
	{regexp.MustCompile(`([²³])`), "%[1]q (%+[1]q) is a superscript; type a power with ^"},
	{regexp.MustCompile(`([≤≥≠])`), "%[1]q (%+[1]q) is a typographic comparison; type <=, >= or !="},
	{regexp.MustCompile(`([\\{}])`), "%q is not part of a formula; write names without a backslash, and group with ( )"},
	{regexp.MustCompile(`[\pL\pN_](['′])(?:$|[^\]])`), "%q is not part of a name; the second of a pair is other.x, or to.x in a stopping problem"},
	{regexp.MustCompile(`(@)`), "%q is not an operator; write matmul(a, b)"},
}

// quotedColumn matches a column's name as in start['x position'], which may hold any character.
var quotedColumn = regexp.MustCompile(`\[\s*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*\]`)

var gluedNumber = regexp.MustCompile(`(?:^|[^\pL\pN_.])([0-9.]+(?:[eE][-+]?[0-9]+)?)([\pL_][\pL\pN_]*)`)

// Parse reads a formula that starts at the given place.
func Parse(text string, at Place) Formula {
	if strings.TrimSpace(text) == "" {
		at.Failf("the formula is empty")
	}
	unquoted := quotedColumn.ReplaceAllStringFunc(text, func(column string) string { return strings.Repeat(" ", len(column)) })
	for _, trap := range traps {
		if m := trap.pattern.FindStringSubmatchIndex(unquoted); m != nil {
			at.After(text[:m[2]]).Failf(trap.message, text[m[2]:m[3]])
		}
	}
	f := Formula{At: at, text: text}
	tree, err := parser.Parse(text)
	if err != nil {
		f.explain(err)
	}
	f.root = tree.Node
	return f
}

// refuseChainedEquality fails at a == b == c, and at any other chain of comparisons that has == or != in it. The parser
// would compare c with the 0 or 1 of a == b. It keeps no brackets, so only the tokens tell this from (a == b) == c.
func (f Formula) refuseChainedEquality() {
	tokens, _ := lexer.Lex(file.NewSource(f.text)) // It has been parsed.
	isEquality := func(operator string) bool { return operator == "==" || operator == "!=" }
	last := []string{""} // the comparison that is open at each depth of brackets
	for _, token := range tokens {
		switch open := &last[len(last)-1]; {
		case token.Is(lexer.Bracket, "(", "["):
			last = append(last, "")
		case token.Is(lexer.Bracket, ")", "]"):
			last = last[:len(last)-1]
		case token.Is(lexer.Operator, ",", "and", "&&", "or", "||", "?", ":"):
			*open = ""
		case token.Is(lexer.Operator, "==", "!=", "<", "<=", ">", ">="):
			if *open != "" && (isEquality(*open) || isEquality(token.Value)) {
				f.place(token.From).Failf("a %[1]s b %[2]s c is not a chain of comparisons; write a %[1]s b and b %[2]s c or, "+
					"to compare c with the first result, (a %[1]s b) %[2]s c", *open, token.Value)
			}
			*open = token.Value
		}
	}
}

// explain fails with the parser's error, in the terms of a formula.
func (f Formula) explain(err error) {
	var syntax *file.Error
	if !errors.As(err, &syntax) {
		f.At.Failf("%w", err)
	}
	at := f.place(syntax.From)
	switch message := syntax.Message; {
	case strings.Contains(message, "exceeds maximum"):
		f.At.Failf("the formula has more than %d parts or levels of nesting; split it with [let]", conf.DefaultMaxNodes)
	case strings.HasSuffix(message, "out of range"):
		at.Failf("this number is too large as it is written; write it like 1e20")
	case strings.HasPrefix(message, "bad number syntax"), strings.HasPrefix(message, "invalid float literal"):
		for _, m := range gluedNumber.FindAllStringSubmatchIndex(f.text, -1) {
			if number, name := f.text[m[2]:m[3]], f.text[m[4]:m[5]]; m[5] >= len(f.prefix(syntax.From)) {
				f.At.After(f.text[:m[2]]).Failf("%[1]s%[2]s is not a number; a product is written %[1]s*%[2]s", number, name)
			}
		}
	case strings.HasPrefix(message, "expected at least"):
		at.Failf("the function that ends here is unknown, or lacks an argument")
	case strings.HasSuffix(message, "EOF"), strings.HasSuffix(message, "end of expression"):
		f.At.After(f.text).Failf("the formula ends too early; is a bracket still open?")
	case strings.HasPrefix(message, "unexpected token Identifier"), strings.HasPrefix(message, "unexpected token Number"),
		message == `unexpected token Bracket("(")`:
		at.Failf("an operator is missing here; a product is written with *")
	case message == `unexpected token Operator(",")`:
		at.Failf("a comma cannot stand here; write a number as 0.5, a vector as [a, b], and an entry of a matrix as A[i][j]")
	case strings.HasPrefix(message, "unexpected token Bracket"):
		at.Failf("this bracket does not match, or a value is missing before it")
	case strings.HasPrefix(message, "unexpected token Operator"):
		at.Failf("%s cannot stand here", strings.Trim(strings.TrimPrefix(message, "unexpected token Operator"), "()"))
	}
	at.Failf("%s", syntax.Message)
}

// prefix returns the first characters of the text.
func (f Formula) prefix(characters int) string {
	for i := range f.text {
		if characters--; characters < 0 {
			return f.text[:i]
		}
	}
	return f.text
}

func (f Formula) place(character int) Place { return f.At.After(f.prefix(character)) }

// Function returns the name of the function if the whole formula is one call, and otherwise "".
func (f Formula) Function() string {
	name, _ := asCall(f.root)
	return name
}

// asCall returns the parts of a call. The parser has one node for its own functions and one for others.
func asCall(node ast.Node) (name string, args []ast.Node) {
	switch n := node.(type) {
	case *ast.BuiltinNode:
		return n.Name, n.Arguments
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return callee.Value, n.Arguments
		}
	}
	return "", nil
}

// IsName reports whether a formula can refer to something of this name.
func IsName(name string) bool {
	tree, err := parser.Parse(name)
	return err == nil && isIdentifier(tree.Node, name)
}

func isIdentifier(node ast.Node, name string) bool {
	identifier, ok := node.(*ast.IdentifierNode)
	return ok && identifier.Value == name
}

// Canonical returns the text in a form that does not depend on its spacing.
func Canonical(text string) string {
	tokens, err := lexer.Lex(file.NewSource(text))
	if err != nil {
		return text
	}
	words := make([]string, len(tokens))
	for i, token := range tokens {
		words[i] = token.Value
	}
	return strings.Join(words, " ")
}
