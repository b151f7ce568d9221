package invoices

import "fmt"

// Number names an invoice so that names sort by age.
func Number(year, serial int) string {
	return fmt.Sprintf("%d-%05d", year, serial)
}
