package run

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/nlpodyssey/safetensors"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Encode writes the arrays in the safetensors format. The metadata has a checksum and, unless it is empty, the state.
func Encode(w io.Writer, arrays graph.Arrays, state string) error {
	views := map[string]safetensors.TensorView{}
	for name, a := range arrays {
		shape := make([]uint64, len(a.Shape))
		for i, size := range a.Shape {
			shape[i] = uint64(size)
		}
		data, err := binary.Append(nil, binary.LittleEndian, a.Values)
		if err != nil {
			return err
		}
		if views[name], err = safetensors.NewTensorView(safetensors.F32, shape, data); err != nil {
			return fmt.Errorf("array %s: %w", name, err)
		}
	}
	metadata := map[string]string{"sha256": digest(views, state)}
	if state != "" {
		metadata["state"] = state
	}
	return safetensors.SerializeToWriter(views, metadata, w)
}

func readArrays(path string) (arrays graph.Arrays, state string, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, "", fault.Storage.Wrap(err)
	}
	if arrays, state, err = decodeArrays(content); err != nil {
		return nil, "", fault.Storage.Errorf("%s is %w: %w", path, errDamaged, err)
	}
	return arrays, state, nil
}

var errDamaged = errors.New("damaged")

func decodeArrays(content []byte) (graph.Arrays, string, error) {
	_, header, err := safetensors.ReadMetadata(content)
	if err != nil {
		return nil, "", err
	}
	file, err := safetensors.Deserialize(content)
	if err != nil {
		return nil, "", err
	}
	views := map[string]safetensors.TensorView{}
	for _, t := range file.Tensors() {
		views[t.Name] = t.TensorView
	}
	metadata := header.Metadata()
	if digest(views, metadata["state"]) != metadata["sha256"] {
		return nil, "", errors.New("its checksum does not match")
	}
	arrays := graph.Arrays{}
	for name, view := range views {
		a := graph.Array{Values: make([]float32, view.DataLen()/4)}
		for _, size := range view.Shape() {
			a.Shape = append(a.Shape, int(size))
		}
		if _, err := binary.Decode(view.Data(), binary.LittleEndian, a.Values); err != nil {
			return nil, "", err
		}
		arrays[name] = a
	}
	return arrays, metadata["state"], nil
}

// digest covers the state, and then each array's name, shape and bytes in the order of the names.
func digest(views map[string]safetensors.TensorView, state string) string {
	hash := sha256.New()
	fmt.Fprintln(hash, state)
	for _, name := range slices.Sorted(maps.Keys(views)) {
		fmt.Fprintln(hash, name, views[name].Shape())
		hash.Write(views[name].Data())
	}
	return hex.EncodeToString(hash.Sum(nil))
}
