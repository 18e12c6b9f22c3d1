package main
var linked = map[string]entry{}
