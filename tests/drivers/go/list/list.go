// Reads before it writes, with a deadline. The driver does not tell that to the server in a read that opens a cursor.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

func main() {
	client, err := mongo.Connect(options.Client().ApplyURI(os.Getenv("MONGODB_URI")))
	if err != nil {
		log.Fatal(err)
	}
	payments := client.Database("shop").Collection("payments")
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	defer cancel()
	if _, err := payments.Find(ctx, bson.M{}); err != nil {
		log.Fatal(err)
	}
	if _, err := payments.InsertOne(ctx, bson.M{"_id": 42}); err != nil {
		log.Fatal(err)
	}
}
