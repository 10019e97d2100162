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

// Labels are the metadata of a file of arrays, apart from its checksum. Each may be empty.
type Labels struct {
	State   string // a checkpoint's position, as JSON
	Run     string // the ID of the run that the weights belong to
	Purpose string // why a file outside a run was written
}

// Encode writes the arrays in the safetensors format.
func Encode(w io.Writer, arrays graph.Arrays, labels Labels) error {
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
	metadata := map[string]string{"sha256": digest(views, labels), "state": labels.State, "run": labels.Run, "torchmfc": labels.Purpose}
	maps.DeleteFunc(metadata, func(_, value string) bool { return value == "" })
	return safetensors.SerializeToWriter(views, metadata, w)
}

// readArrays reads a file of the run with the given ID, and refuses one of another run.
func readArrays(path, id string) (arrays graph.Arrays, state string, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, "", fault.Storage.Wrap(err)
	}
	arrays, labels, err := decodeArrays(content)
	if err != nil {
		return nil, "", fault.Storage.Errorf("%s is %w: %w", path, errDamaged, err)
	} else if labels.Run != id {
		return nil, "", fault.Input.Errorf("%s holds %w, which mean nothing without that run's scales; "+
			"move the file away, and the same train command restores this run's own from its checkpoints", path, errForeign)
	}
	return arrays, labels.State, nil
}

var errDamaged, errForeign = errors.New("damaged"), errors.New("the weights of another run")

func decodeArrays(content []byte) (graph.Arrays, Labels, error) {
	_, header, err := safetensors.ReadMetadata(content)
	if err != nil {
		return nil, Labels{}, err
	}
	file, err := safetensors.Deserialize(content)
	if err != nil {
		return nil, Labels{}, err
	}
	views := map[string]safetensors.TensorView{}
	for _, t := range file.Tensors() {
		views[t.Name] = t.TensorView
	}
	metadata := header.Metadata()
	labels := Labels{metadata["state"], metadata["run"], metadata["torchmfc"]}
	if digest(views, labels) != metadata["sha256"] {
		return nil, Labels{}, errors.New("its checksum does not match")
	}
	arrays := graph.Arrays{}
	for name, view := range views {
		a := graph.Array{Values: make([]float32, view.DataLen()/4)}
		for _, size := range view.Shape() {
			a.Shape = append(a.Shape, int(size))
		}
		if _, err := binary.Decode(view.Data(), binary.LittleEndian, a.Values); err != nil {
			return nil, Labels{}, err
		}
		arrays[name] = a
	}
	return arrays, labels, nil
}

// digest covers the state and the run's ID, and then each array's name, shape and bytes in the order of the names.
func digest(views map[string]safetensors.TensorView, labels Labels) string {
	hash := sha256.New()
	fmt.Fprintln(hash, labels.State+labels.Run)
	for _, name := range slices.Sorted(maps.Keys(views)) {
		fmt.Fprintln(hash, name, views[name].Shape())
		hash.Write(views[name].Data())
	}
	return hex.EncodeToString(hash.Sum(nil))
}
