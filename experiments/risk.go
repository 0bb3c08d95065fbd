package experiments

// Risk names a sort of loss that a fault may cause, and that no revert could undo.
type Risk string

// The risks. docs/safety.md describes each.
const (
	UnlistedDependents Risk = "unlisted-dependents"
	ExcludedDependents Risk = "excluded-dependents"
	ExternalData       Risk = "external-data"
	LostStatus         Risk = "lost-status"
	StaleTokens        Risk = "stale-tokens"
)

// Risks lists them all.
func Risks() []string {
	return []string{string(UnlistedDependents), string(ExcludedDependents), string(ExternalData), string(LostStatus), string(StaleTokens)}
}
