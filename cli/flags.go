package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// choice is a flag value that must be one of a few words. Case is ignored.
type choice struct {
	value   *string
	allowed []string
}

// choiceFlag adds a choice flag. Its default is the current *value.
func choiceFlag(cmd *cobra.Command, value *string, name, shorthand, usage string, allowed ...string) {
	cmd.Flags().VarP(choice{value, allowed}, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	// This fails only if the flag does not exist or already has a completion.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "string" }

func (c choice) Set(text string) error {
	i := slices.IndexFunc(c.allowed, func(word string) bool { return strings.EqualFold(word, text) })
	if i < 0 {
		return errors.New("use one of " + strings.Join(c.allowed, ", "))
	}
	*c.value = c.allowed[i]
	return nil
}

// words is a flag value that adds to a list of choices. It can be repeated, and takes several words with commas between.
type words[Word ~string] struct {
	list    *[]Word
	allowed []string
}

// wordsFlag adds a words flag.
func wordsFlag[Word ~string](cmd *cobra.Command, list *[]Word, name, usage string, allowed ...string) {
	cmd.Flags().Var(words[Word]{list, allowed}, name, usage+": "+strings.Join(allowed, ", "))
	// This fails only if the flag does not exist or already has a completion.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (w words[Word]) String() string { return "" }
func (w words[Word]) Type() string   { return "strings" }

func (w words[Word]) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		if err := (choice{&word, w.allowed}).Set(strings.TrimSpace(word)); err != nil {
			return err
		}
		*w.list = append(*w.list, Word(word))
	}
	return nil
}

// duration is a flag value that must have a unit and must not be negative.
type duration time.Duration

// durationFlag adds a duration flag. Its default is the current *value.
func durationFlag(cmd *cobra.Command, value *time.Duration, name, usage string) {
	cmd.Flags().Var((*duration)(value), name, usage)
}

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	value, err := time.ParseDuration(text)
	if seconds, numberErr := strconv.ParseFloat(text, 64); numberErr == nil && seconds > 0 {
		return fmt.Errorf("it needs a unit, as in %ss", text)
	} else if err != nil || value < 0 {
		return errors.New("write a duration such as 500ms, 90s or 5m")
	}
	*d = duration(value)
	return nil
}

// boundedInt is a flag value that must be a whole number in a range.
type boundedInt struct {
	value       *int
	least, most int
}

// numberFlag adds a boundedInt flag. Its default is the current *value.
func numberFlag(cmd *cobra.Command, value *int, name string, least, most int, usage string) {
	cmd.Flags().Var(boundedInt{value, least, most}, name, usage)
}

func (b boundedInt) String() string { return strconv.Itoa(*b.value) }
func (b boundedInt) Type() string   { return "int" }

func (b boundedInt) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < b.least || n > b.most {
		return fmt.Errorf("write a whole number from %d to %d", b.least, b.most)
	}
	*b.value = n
	return nil
}
