"""All that is known of earlier formats. Each function gives what they stored in today's form."""
