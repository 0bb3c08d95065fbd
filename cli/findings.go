package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	kubeduration "k8s.io/apimachinery/pkg/util/duration"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

// findings writes a table of journals and what was done about them, and then their notes.
func (p *page) findings(findings []backup.Finding, dryRun bool) {
	var rows [][]span
	for _, f := range findings {
		rows = append(rows, append(cells(f.UID, f.Type, findingSubject(f), age(f.CreatedAt), string(f.State)), actionCell(f, dryRun)))
	}
	p.table(rows, "UID", "TYPE", "TARGET", "AGE", "STATE", "ACTION")
	for _, f := range findings {
		notes := f.Notes
		if others := slices.DeleteFunc(slices.Clone(f.Restored), func(o reports.Object) bool { return o == f.Target }); len(others) > 0 {
			var names []string
			for _, object := range others {
				names = append(names, object.String())
			}
			notes = append([]string{"this includes " + strings.Join(names, ", ")}, notes...)
		}
		for _, note := range notes {
			p.line(cmp.Or(f.UID, f.Name) + ": " + note)
		}
	}
}

// findingSubject names the fault's target or, if that is unknown, the object that stores the backup.
func findingSubject(f backup.Finding) string {
	if f.Target.Kind == "" {
		return "(" + f.Namespace + "/" + f.Name + ")"
	}
	return f.Target.String()
}

func actionCell(f backup.Finding, dryRun bool) span {
	action := span{Text: string(f.Action)}
	if dryRun {
		action.Text = "would be " + strings.ToLower(action.Text)
	}
	if f.Unfinished() {
		action.Style = terminal.Red
	} else if f.Action == backup.Restored {
		action.Style = terminal.Green
	}
	return action
}

func age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return kubeduration.HumanDuration(max(0, time.Since(since)))
}

// incompleteError returns an error that tells the user how to finish each incomplete revert, or nil if there is
// none. retry is the subcommand to suggest.
func (a *app) incompleteError(retry string, findings ...backup.Finding) error {
	var lines []string
	for _, f := range findings {
		if !f.Unfinished() {
			continue
		}
		a.warnIfPluginMissing(f.Type)
		line := "NOT BACK AS IT WAS: " + findingSubject(f) + "; the backup is kept. "
		if f.Untrusted {
			lines = append(lines, line+"If you trust all who write Secrets in "+f.Namespace+", run: "+a.connection.command(retry)+" --backup-namespace="+f.Namespace)
			continue
		}
		if f.Command != "" {
			lines = append(lines, line+"To apply it, run: "+a.connection.command("restore", shellQuote(f.UID)))
			continue
		}
		line += "Once the cause is mended, run: " + a.connection.command(retry)
		if f.UID != "" && f.State != backup.Kept {
			line += "\n  or, to save the backup to a file and force an end: " + a.connection.command("destroy", shellQuote(f.UID), "--force-remove")
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return nil
	}
	return &exitError{reports.ExitIncomplete, errors.New(strings.Join(lines, "\n"))}
}

// printFinding prints what happened to one journal, and returns an error that carries the exit code.
func (a *app) printFinding(finding backup.Finding, output output, retry string) error {
	var printErr error
	if output.isJSON() {
		printErr = a.printJSON(finding)
	} else {
		p := a.newPage()
		p.findings([]backup.Finding{finding}, false)
		printErr = p.print()
	}
	return cmp.Or(a.incompleteError(retry, finding), exit(reports.ExitOK, printErr))
}
