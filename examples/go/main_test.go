package main

import "testing"

func TestNumeral(t *testing.T) {
	for number, want := range map[int]string{1: "I", 49: "XLIX", 3999: "MMMCMXCIX"} {
		if got := numeral(number); got != want {
			t.Errorf("numeral(%d) = %s, want %s", number, got, want)
		}
	}
}
