package onnx

import (
	"encoding/binary"
	"fmt"

	"github.com/torchmfc/torchmfc/torchmfc/internal/export/wire"
)

// The format's versions. Operator set 18 came with ONNX 1.13.
const (
	irVersion = 8
	opset     = 18
)

// Element types, from TensorProto.DataType.
const (
	typeFloat  = 1
	typeInt64  = 7
	typeBool   = 9
	typeDouble = 11
)

// In a port's shape these stand for sizes that are left open: the number of rows, and of the members of a population.
const (
	anySize    = -1
	anyMembers = -2
)

var openSizes = map[int]string{anySize: "N", anyMembers: "P"}

// value names a tensor of the ONNX graph.
type value string

// attribute is an AttributeProto.
type attribute wire.Message

func intAttribute(name string, v int) attribute {
	return attribute(wire.Message{}.Text(1, name).Int(3, v).Int(20, 2))
}

func textAttribute(name, v string) attribute {
	return attribute(wire.Message{}.Text(1, name).Text(4, v).Int(20, 3))
}

// builder writes a GraphProto. Field numbers in this file are those of onnx.proto.
type builder struct {
	graph  wire.Message
	count  int
	shapes map[string]value
}

// fresh returns a new name. No name of a problem file starts with a slash.
func (b *builder) fresh(kind string) value {
	b.count++
	return value(fmt.Sprintf("/%s_%d", kind, b.count))
}

// op adds an operator with no attributes.
func (b *builder) op(kind string, inputs ...value) value { return b.with(kind, nil, inputs...) }

// with adds an operator with attributes.
func (b *builder) with(kind string, attributes []attribute, inputs ...value) value {
	return b.named(b.fresh(kind), kind, attributes, inputs...)
}

func (b *builder) named(output value, kind string, attributes []attribute, inputs ...value) value {
	var node wire.Message
	for _, input := range inputs {
		node = node.Text(1, string(input))
	}
	node = node.Text(2, string(output)).Text(4, kind)
	for _, a := range attributes {
		node = node.Bytes(5, a)
	}
	b.graph = b.graph.Bytes(1, node)
	return output
}

// constant adds an initializer whose data is a slice of the element type.
func (b *builder) constant(element int, data any, shape ...int) value {
	raw, err := binary.Append(nil, binary.LittleEndian, data)
	if err != nil {
		panic(err)
	}
	var tensor wire.Message
	for _, n := range shape {
		tensor = tensor.Int(1, n)
	}
	name := b.fresh("constant")
	b.graph = b.graph.Bytes(5, tensor.Int(2, element).Text(8, string(name)).Bytes(9, raw))
	return name
}

func (b *builder) floats(values []float64, shape ...int) value {
	return b.constant(typeFloat, converted[float32](values), shape...)
}

func (b *builder) number(v float64) value { return b.floats([]float64{v}, 1, 1) }

// ints returns a list of integers, such as a shape or some axes.
func (b *builder) ints(values ...int) value {
	key := fmt.Sprint(values)
	if b.shapes[key] == "" {
		b.shapes[key] = b.constant(typeInt64, converted[int64](values), len(values))
	}
	return b.shapes[key]
}

func converted[To, From int | int32 | int64 | float32 | float64](values []From) []To {
	result := make([]To, len(values))
	for i, v := range values {
		result[i] = To(v)
	}
	return result
}

func (b *builder) cast(x value, element int) value {
	return b.with("Cast", []attribute{intAttribute("to", element)}, x)
}

func (b *builder) reshape(x value, shape ...int) value { return b.op("Reshape", x, b.ints(shape...)) }

func (b *builder) concat(axis int, parts ...value) value {
	return b.with("Concat", []attribute{intAttribute("axis", axis)}, parts...)
}

// column returns one column of a matrix, as a matrix.
func (b *builder) column(x value, index int) value {
	return b.with("Gather", []attribute{intAttribute("axis", 1)}, x, b.ints(index))
}

// mean averages over one axis in double precision, so that a large population loses no digits.
func (b *builder) mean(x value, axis int) value {
	return b.cast(b.op("ReduceMean", b.cast(x, typeDouble), b.ints(axis)), typeFloat)
}

// sumInto adds each of the values to the row of a column of zeros that its index names.
func (b *builder) sumInto(rows int, indices, values value) value {
	zeros := b.op("ConstantOfShape", b.ints(rows, 1))
	return b.with("ScatterElements", []attribute{textAttribute("reduction", "add")}, zeros, indices, values)
}

func (b *builder) input(name string, shape []int) value {
	b.graph = b.graph.Bytes(11, valueInfo(name, shape))
	return value(name)
}

func (b *builder) output(name string, shape []int, x value) {
	b.named(value(name), "Identity", nil, x)
	b.graph = b.graph.Bytes(12, valueInfo(name, shape))
}

func valueInfo(name string, shape []int) wire.Message {
	var dims wire.Message
	for _, n := range shape {
		if n < 0 {
			dims = dims.Bytes(1, wire.Message{}.Text(2, openSizes[n]))
		} else {
			dims = dims.Bytes(1, wire.Message{}.Int(1, n))
		}
	}
	tensor := wire.Message{}.Int(1, typeFloat).Bytes(2, dims)
	return wire.Message{}.Text(1, name).Bytes(2, wire.Message{}.Bytes(1, tensor))
}

// model returns the ModelProto.
func (b *builder) model(name, doc string) []byte {
	return wire.Message{}.Int(1, irVersion).Text(2, "torchmfc").Text(6, doc).
		Bytes(7, b.graph.Text(2, name)).Bytes(8, wire.Message{}.Int(2, opset))
}
