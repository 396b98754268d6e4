package main

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

type Wallet struct {
	ID      bson.ObjectID `bson:"_id" json:"id"`
	Owner   string        `bson:"owner" json:"owner"`
	Balance int64         `bson:"balance" json:"balance"`
}

type Store struct {
	wallets *mongo.Collection
	payouts *mongo.Collection
}

func (s Store) Open(ctx context.Context, in input) (Wallet, error) {
	wallet := Wallet{ID: bson.NewObjectID(), Owner: in.Owner}
	_, err := s.wallets.InsertOne(ctx, wallet)
	return wallet, err
}

func (s Store) Find(ctx context.Context, in input) (wallet Wallet, err error) {
	err = s.wallets.FindOne(ctx, bson.M{"_id": in.ID}).Decode(&wallet)
	return wallet, err
}

func (s Store) TopUp(ctx context.Context, in input) (Wallet, error) {
	wallet, err := s.Find(ctx, in)
	if err != nil {
		return wallet, err
	}
	wallet.Balance += in.Amount
	// BUG: of two at once, one is lost.
	_, err = s.wallets.UpdateByID(ctx, in.ID, bson.M{"$set": bson.M{"balance": wallet.Balance}})
	return wallet, err
}

func (s Store) PayOut(ctx context.Context, in input) (Wallet, error) {
	// BUG: a failure after this leaves half a payout.
	if _, err := s.payouts.InsertOne(ctx, bson.M{"wallet": in.ID, "amount": in.Amount}); err != nil {
		return Wallet{}, err
	}
	return s.add(ctx, in.ID, -in.Amount)
}

func (s Store) add(ctx context.Context, id bson.ObjectID, amount int64) (wallet Wallet, err error) {
	change := bson.M{"$inc": bson.M{"balance": amount}}
	after := options.FindOneAndUpdate().SetReturnDocument(options.After)
	err = s.wallets.FindOneAndUpdate(ctx, bson.M{"_id": id}, change, after).Decode(&wallet)
	return wallet, err
}
