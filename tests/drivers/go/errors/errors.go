// Provokes errors: those of the commands in the file `commands`, and then the driver's own.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func connect(more *options.ClientOptions) *mongo.Collection {
	client := must(mongo.Connect(options.Client().ApplyURI(os.Args[1]).SetAppName("provoking"), more))
	return client.Database("provoked_errors").Collection("c")
}

func show(_ any, err error) {
	if err != nil {
		json.NewEncoder(os.Stdout).Encode(map[string]string{"short": err.Error(), "whole": err.Error()})
	}
}

func main() {
	ctx := context.Background()
	collection := connect(options.Client().SetRetryWrites(false))
	client := collection.Database().Client()
	plain := options.Session().SetCausalConsistency(false)
	sessions := []*mongo.Session{must(client.StartSession(plain)), must(client.StartSession(plain))}
	for line := range strings.Lines(string(must(os.ReadFile("commands")))) {
		var each struct {
			Session  int
			Database string
			Command  bson.D
		}
		must(0, bson.UnmarshalExtJSON([]byte(line), false, &each))
		show(client.Database(each.Database).RunCommand(mongo.NewSessionContext(ctx, sessions[each.Session]), each.Command).Raw())
	}

	show(collection.InsertOne(ctx, bson.M{"_id": 2}))
	show(collection.InsertOne(ctx, bson.M{"_id": 1}))
	show(collection.InsertMany(ctx, []bson.M{{"_id": 1}}))
	show(connect(options.Client().SetReplicaSet("another").SetServerSelectionTimeout(time.Millisecond)).Find(ctx, bson.M{}))
	sessions[0].EndSession(ctx)
	show(collection.Find(mongo.NewSessionContext(ctx, sessions[0]), bson.M{}))
	slow := bson.M{"$where": "sleep(1000) || true"}
	findBriefly := func(collection *mongo.Collection) {
		brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		show(collection.Find(brief, slow))
	}
	findBriefly(collection)
	sent := make(chan bool)
	monitor := event.CommandMonitor{Started: func(context.Context, *event.CommandStartedEvent) { sent <- true }}
	narrow := connect(options.Client().SetMaxPoolSize(1).SetMonitor(&monitor))
	go narrow.Find(ctx, slow)
	<-sent
	findBriefly(narrow)
}
