package clock

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestPlusSaturates(t *testing.T) {
	if Instant(5).Plus(2) != 7 || Instant(5).Plus(0) != Never || Instant(5).Plus(math.MaxInt64-1) != Never || Never.Plus(1) != Never {
		t.Error("wrong sum")
	}
}

func TestAlarmRingsOnceAtTheEarliestTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New()
		rang := make(chan Instant, 10)
		a := NewAlarm(c, func() { rang <- c.Now() })
		a.By(30)
		a.By(10)
		a.By(20)
		a.Within(1)
		time.Sleep(100 * time.Nanosecond)
		a.Within(5)
		time.Sleep(100 * time.Nanosecond)
		a.Within(5)
		a.Stop()
		a.By(0)
		time.Sleep(100 * time.Nanosecond)
		if got := []Instant{<-rang, <-rang}; !slices.Equal(got, []Instant{10, 105}) || len(rang) > 0 {
			t.Errorf("it rang at %v, and %d more times", got, len(rang))
		}
	})
}

func TestAlarmSetDuringARunRingsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, runs := New(), 0
		var a *Alarm
		a = NewAlarm(c, func() {
			if runs++; runs < 3 {
				a.Within(time.Second)
			}
		})
		a.Within(time.Second)
		time.Sleep(time.Hour)
		if a.Stop(); runs != 3 {
			t.Errorf("%d runs", runs)
		}
	})
}
