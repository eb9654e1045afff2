"""What the toolkits' files share. Nothing here knows any one of them."""
