// Roman prints its argument as a Roman numeral.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
)

var (
	values  = []int{1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1}
	symbols = strings.Fields("M CM D CD C XC L XL X IX V IV I")
)

func numeral(number int) string {
	text := ""
	for i, value := range values {
		text += strings.Repeat(symbols[i], number/value)
		number %= value
	}
	return text
}

func main() {
	number, err := strconv.Atoi(strings.Join(os.Args[1:], " "))
	if err != nil || number < 1 || number > 3999 {
		log.Fatal("expected a number from 1 to 3999")
	}
	fmt.Println(numeral(number))
}
