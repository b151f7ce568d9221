package invoices

import "testing"

func TestNumberIsPadded(t *testing.T) {
	if got := Number(2026, 42); got != "2026-00042" {
		t.Errorf("got %s", got)
	}
}
