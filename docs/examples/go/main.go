// Wallets with two bugs, each marked BUG. Their tests pass.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// input is what a request gives in its path and in its body.
type input struct {
	ID     bson.ObjectID `json:"-"`
	Owner  string        `json:"owner"`
	Amount int64         `json:"amount"`
}

func handle(work func(context.Context, input) (Wallet, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in input
		in.ID, _ = bson.ObjectIDFromHex(r.PathValue("id"))
		if r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&in) != nil {
			http.Error(w, "the body is not JSON", http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
		defer cancel()
		wallet, err := work(ctx, in)
		switch {
		case errors.Is(err, mongo.ErrNoDocuments):
			http.NotFound(w, r)
		case err != nil:
			log.Print(err)
			http.Error(w, "something went wrong", http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			json.NewEncoder(w).Encode(wallet)
		}
	}
}

func main() {
	client, err := mongo.Connect(options.Client().ApplyURI(cmp.Or(os.Getenv("MONGODB_URI"), "mongodb://localhost")))
	if err != nil {
		log.Fatal(err)
	}
	db := client.Database("wallets")
	store := Store{wallets: db.Collection("wallets"), payouts: db.Collection("payouts")}
	http.Handle("POST /wallets", handle(store.Open))
	http.Handle("GET /wallets/{id}", handle(store.Find))
	http.Handle("POST /wallets/{id}/top-ups", handle(store.TopUp))
	http.Handle("POST /wallets/{id}/payouts", handle(store.PayOut))
	log.Fatal(http.ListenAndServe(":"+cmp.Or(os.Getenv("PORT"), "8080"), nil))
}
