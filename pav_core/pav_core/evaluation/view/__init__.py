"""`pav view`: one web page that plays a bag, or lists a folder of bags."""
