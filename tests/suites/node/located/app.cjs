const express = require("express");

exports.appOf = (pay) => express().post("/pay", (_, response, next) => pay().then(() => response.end(), next));
