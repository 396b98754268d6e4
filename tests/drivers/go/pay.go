// Pays in a transaction. Its connection string is in the file `address` if there is one.
package main

import (
	"context"
	"log"
	"os"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

func main() {
	uri := os.Getenv("MONGODB_URI")
	if address, err := os.ReadFile("address"); err == nil {
		uri = string(address)
	}
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	if err != nil {
		log.Fatal(err)
	}
	session, err := client.StartSession()
	if err != nil {
		log.Fatal(err)
	}
	pay := func(inTransaction context.Context) (any, error) {
		return client.Database("shop").Collection("payments").InsertOne(inTransaction, bson.M{"_id": 42})
	}
	if _, err := session.WithTransaction(context.Background(), pay); err != nil {
		log.Fatal(err)
	}
}
