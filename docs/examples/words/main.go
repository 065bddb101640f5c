// Words is a function for Quorate: it counts the words in a record's "text".
//
//	GOOS=wasip1 GOARCH=wasm go build -o words.wasm ./docs/examples/words
package main

import (
	"encoding/json"
	"log"
	"os"
	"strings"
)

func main() {
	log.SetFlags(0)
	var record struct{ ID, Text string }
	if err := json.NewDecoder(os.Stdin).Decode(&record); err != nil {
		log.Fatal(err) // stderr becomes the function's error
	}
	result := struct {
		ID    string `json:"id"`
		Words int    `json:"words"`
	}{record.ID, len(strings.Fields(record.Text))}
	if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
		log.Fatal(err)
	}
}
