package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// writeNewFile writes a file and creates its folder if needed. It returns fs.ErrExist if path already exists.
func writeNewFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// probeBytes is room for several results or traces.
const probeBytes = 64 << 10

// checkWritable writes real data, because a full disk still lets an empty file be created. The data is random, so
// that a file system cannot compress it away.
func checkWritable(folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	probe, err := os.CreateTemp(folder, ".*.tmp")
	if err != nil {
		return err
	}
	_, err = io.CopyN(probe, rand.Reader, probeBytes)
	return cmp.Or(err, probe.Sync(), probe.Close(), os.Remove(probe.Name()))
}
