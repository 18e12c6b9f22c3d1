module hyperpack

go 1.26.0
