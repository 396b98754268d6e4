package main

import (
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
)

func call(t *testing.T, method, path, body string) (wallet Wallet) {
	t.Helper()
	address := cmp.Or(os.Getenv("BASE_URL"), "http://localhost:8080") + path
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&wallet); err != nil {
		t.Fatalf("%s %s got %s", method, path, response.Status)
	}
	return wallet
}

func TestMoneyComesInAndIsPaidOut(t *testing.T) {
	wallet := "/wallets/" + call(t, "POST", "/wallets", `{"owner": "ann"}`).ID.Hex()
	call(t, "POST", wallet+"/top-ups", `{"amount": 100}`)
	call(t, "POST", wallet+"/payouts", `{"amount": 30}`)
	if balance := call(t, "GET", wallet, "").Balance; balance != 70 {
		t.Errorf("the balance is %d, not 70", balance)
	}
}
