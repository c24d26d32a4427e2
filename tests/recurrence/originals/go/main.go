// Answers the questions of programs.py for robfig/cron.
package main

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

func main() {
	time.Local = time.UTC
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	for input := bufio.NewScanner(os.Stdin); input.Scan(); fmt.Println() {
		question := strings.SplitN(input.Text(), "\t", 3)
		schedule, err := parser.Parse(question[2])
		if err != nil {
			fmt.Print("refused")
			continue
		}
		after, _ := strconv.ParseInt(question[0], 10, 64)
		left, _ := strconv.Atoi(question[1])
		for fire := schedule.Next(time.Unix(after, 0)); left > 0 && !fire.IsZero(); fire, left = schedule.Next(fire), left-1 {
			fmt.Print(fire.Unix(), " ")
		}
	}
}
